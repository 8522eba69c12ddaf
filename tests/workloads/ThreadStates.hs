-- One thread in each state, and as many more as the first argument says that wait for one MVar.
-- It prints each one's name and id, then "ready". The second argument chooses what goes on besides.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Foreign hiding (void)
import Foreign.C
import GHC.Conc hiding (threadWaitRead)
import System.Environment
import System.IO
import System.IO.Unsafe
import System.Mem

foreign import ccall unsafe "pipe" c_pipe :: Ptr CInt -> IO CInt
foreign import ccall safe "read" c_read :: CInt -> Ptr Word8 -> CSize -> IO CLong

newPipe :: IO CInt
newPipe = allocaArray 2 $ \ends -> c_pipe ends >> peek ends

-- An MVar that stays empty, without the runtime taking its waiters for deadlocked.
newGate :: IO (MVar Int)
newGate = do
  gate <- newEmptyMVar
  _ <- newStablePtr gate
  return gate

awaitBlocked :: ThreadId -> IO ()
awaitBlocked thread = do
  status <- threadStatus thread
  when (status == ThreadRunning) $ yield >> awaitBlocked thread

start :: String -> IO a -> IO ThreadId
start name action = do
  thread <- forkIO (void action)
  labelThread thread name
  putStrLn (name ++ " " ++ last (words (show thread)))
  return thread

block :: String -> IO a -> IO ThreadId
block name action = do
  thread <- start name action
  awaitBlocked thread
  return thread

{-# NOINLINE descend #-}
descend :: MVar Int -> Int -> IO Int
descend gate 0 = readMVar gate
descend gate depth = do
  below <- descend gate (depth - 1)
  return $! below + depth

-- Keeps the latest lists, so that some are promoted and the old generation is collected too.
allocate :: Int -> IO ()
allocate size = do
  kept <- newIORef []
  forM_ [1 ..] $ \from -> do
    let list = [from .. from + size]
    _ <- evaluate (sum list)
    writeIORef kept list

-- Pairs that wake each other, and threads that end at once.
churn :: IO ()
churn = do
  forM_ [1 .. 4 :: Int] $ \pair -> do
    [there, back] <- replicateM 2 newEmptyMVar
    _ <- start ("ping" ++ show pair) $ forever $ putMVar there () >> takeMVar back
    start ("pong" ++ show pair) $ forever $ takeMVar there >>= putMVar back
  void $ start "forker" $ forever $ do
    done <- newEmptyMVar
    replicateM_ 50 $ forkIO $ putMVar done ()
    replicateM_ 50 $ takeMVar done

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  [count, besides] <- getArgs
  [shared, own, inner, crowd] <- replicateM 4 newGate
  _ <- block "take" $ takeMVar shared
  _ <- block "read" $ readMVar shared
  full <- newGate
  putMVar full 0
  _ <- block "put" $ putMVar full 1
  _ <- block "put-new" $ putMVar full (length count) `onException` putStrLn count
  _ <- block "handled" $ takeMVar own `onException` putStrLn count
  _ <- block "deep" $ descend inner 20000
  tvars <- replicateM 2 (newTVarIO False)
  _ <- newStablePtr tvars
  _ <- block "stm" $ atomically $ mapM readTVar tvars >>= \set -> unless (or set) retry
  _ <- block "delay" $ threadDelay 3000000000
  silent <- newPipe
  putStrLn ("descriptor " ++ show silent)
  _ <- block "io" $ threadWaitRead (fromIntegral silent)
  thunk <- unsafeInterleaveIO (takeMVar inner)
  _ <- block "owner" $ evaluate thunk
  _ <- block "blackhole" $ evaluate thunk
  masked <- block "masked" $ uninterruptibleMask_ $ takeMVar inner
  _ <- block "thrower" $ killThread masked
  when rtsSupportsBoundThreads $ void $ block "foreign" $ alloca $ \byte -> c_read silent byte 1
  mapM_ awaitBlocked =<< replicateM (read count) (forkIO $ void $ takeMVar crowd)
  case besides of
    "collect" -> performMajorGC >> performMajorGC
    "allocate" -> void $ start "allocator" (allocate 100)
    "churn" -> start "allocator" (allocate 20000) >> churn
    _ -> return ()
  putStrLn "ready"
  void $ takeMVar =<< newGate
