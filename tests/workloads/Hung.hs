-- | Hangs and leaks in several ways. A command answers once its threads have blocked.
module Main (main, transfer, awaitReply) where

import Control.Concurrent
import Control.Exception (bracket_, evaluate)
import Control.Monad (forM, replicateM, void, when)
import Data.IORef (newIORef, readIORef, writeIORef)
import Debug.Trace (traceEventIO)
import Foreign (newStablePtr)
import Foreign.C (CUInt (..))
import GHC.Conc (BlockReason (..), ThreadStatus (..), labelThread, threadStatus)
import System.IO.Unsafe (unsafeInterleaveIO)
import Workload

foreign import ccall safe "sleep" sleepSeconds :: CUInt -> IO CUInt

foreign import ccall unsafe "sleep" sleepUnsafely :: CUInt -> IO CUInt

-- | The stable pointer keeps the runtime from ending the wait with an exception.
spawn :: String -> IO () -> IO ThreadId
spawn label action = do
  thread <- forkIO (myThreadId >>= \self -> labelThread self label >> action)
  thread <$ newStablePtr thread

-- | A thread on its way to another capability counts as blocked, for "another" reason.
settle :: ThreadId -> IO ()
settle thread = do
  status <- threadStatus thread
  when (status `elem` [ThreadRunning, ThreadBlocked BlockedOnOther]) (yield >> settle thread)

answer :: [ThreadId] -> IO Json
answer threads = do
  mapM_ settle threads
  now <- wallNs
  pure (Object [("ids", List (map (Number . threadNumber) (take 8 threads))), "now_ns" .= now])

-- | Returns when both parties have come. It never blocks, so 'settle' does not mistake it.
meet :: MVar () -> MVar () -> IO ()
meet own other = putMVar own () >> wait
  where
    wait = isEmptyMVar other >>= \absent -> when absent (yield >> wait)

transfer :: IO () -> MVar Int -> MVar Int -> IO ()
transfer pause from to =
  bracket_ (traceEventIO "START:transfer") (traceEventIO "END:transfer") $ do
    source <- takeMVar from
    pause
    target <- takeMVar to
    putMVar to $! target + 1
    putMVar from $! source - 1
{-# NOINLINE transfer #-}

awaitReply :: MVar Int -> IO ()
awaitReply reply = takeMVar reply >>= print
{-# NOINLINE awaitReply #-}

transfers :: IO Json
transfers = do
  [one, two] <- mapM newMVar [1, 2]
  [here, there] <- mapM (const newEmptyMVar) "ab"
  first <- spawn "request-1" (transfer (meet here there) one two)
  second <- spawn "request-2" (transfer (meet there here) two one)
  answer [first, second]

-- | Two thunks, each of which needs the other.
blackHoles :: IO Json
blackHoles = do
  [here, there] <- mapM (const newEmptyMVar) "ab"
  later <- newIORef (0 :: Int)
  one <- unsafeInterleaveIO (meet here there >> yield >> readIORef later >>= evaluate . succ)
  two <- unsafeInterleaveIO (meet there here >> yield >> evaluate (succ one))
  writeIORef later two
  first <- spawn "config" (evaluate one >>= print)
  second <- spawn "cache" (evaluate two >>= print)
  answer [first, second]

leak :: Int -> IO Json
leak count = do
  reply <- newEmptyMVar
  threads <- forM [1 .. count] $ \number -> spawn ("worker-" ++ show number) (awaitReply reply)
  answer threads

-- | Two kinds of waiter that have no names of their own.
twoPlaces :: IO Json
twoPlaces = do
  [one, two] <- mapM (const newEmptyMVar) "ab"
  first <- replicateM 3 (spawn "first" (takeMVar one >>= putStr))
  second <- replicateM 2 (spawn "second" (takeMVar two >>= putStrLn . reverse))
  answer (first ++ second)

-- | Puts a thread that waits for the MVar on the next capability, and then holds that up in an
-- unsafe call. No collection can follow.
hog :: MVar () -> IO Json
hog reply = do
  (here, _) <- myThreadId >>= threadCapability
  waiter <- forkOn (here + 1) (takeMVar reply)
  settle waiter
  caller <- forkOn (here + 1) (void (sleepUnsafely 1000))
  pure (Object [("ids", List (map (Number . threadNumber) [waiter, caller]))])

command :: Command
command ["transfers"] = Just transfers
command ["black-holes"] = Just blackHoles
command ["leak", count] = Just (leak (read count))
command ["foreign"] = Just (spawn "caller" (void (sleepSeconds 1000)) >>= answer . pure)
command ["two-places"] = Just twoPlaces
command ["spin"] = Just $ do
  thread <- spawn "spinner" (mapM_ (evaluate . length . show) [1 :: Integer ..])
  pure (Object ["id" .= threadNumber thread])
command ["odd-label"] = Just $ do
  reply <- newEmptyMVar
  thread <- spawn "a\ESC[2J\n\"b" (awaitReply reply)
  answer [thread]
command _ = Nothing

main :: IO ()
main = do
  reply <- newEmptyMVar
  workloadMain $ \line -> case line of
    ["hog"] -> Just (hog reply)
    ["fill"] -> Just (putMVar reply () >> answer [])
    _ -> command line
