-- | Windows that each wait for one known thing. The test hands it connected descriptors.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate, finally)
import Control.Monad (join, unless, void)
import Foreign (Ptr, Word8, allocaBytes, withArray)
import Foreign.C (CInt (..))
import GHC.Conc (atomically, newTVarIO, readTVar, retry, writeTVar)
import Measure
import System.IO.Unsafe (unsafeInterleaveIO)
import System.Mem (performMajorGC)
import System.Posix.Internals (c_dup2, c_safe_read, c_write)
import System.Posix.Types (Fd (..))
import Workload

foreign import ccall safe "poll" poll :: Ptr CInt -> Int -> CInt -> IO CInt

-- | Every wait is on this descriptor, whatever that stood for before.
reused :: CInt
reused = 500

send :: CInt -> IO ()
send to = withArray [0 :: Word8] $ \byte -> void (c_write to byte 1)

receive :: String -> IO ()
receive how = await how >> void (allocaBytes 1 $ \byte -> c_safe_read reused byte 1)
  where
    await "manager" = threadWaitRead (Fd reused)
    await "poll" = withArray [reused, 1] $ \entry -> void (poll entry 1 (-1))
    await _ = pure ()

-- | A window, and a thread from before it that ends its wait after 60 ms.
endedBy :: IO () -> IO () -> IO Json
endedBy end wait = do
  opened <- newEmptyMVar
  helper <- spawn "helper\ESC[31m" (takeMVar opened >> threadDelay 60000 >> end)
  Object <$> window "wait" (0 <$ (putMVar opened () >> wait)) <* helper

both :: IO () -> IO () -> IO ()
both left right = mapM (spawn "branch") [left, right] >>= sequence_

-- | As async's: it cancels the loser, and waits for that to end.
race :: IO () -> IO () -> IO ()
race winner loser = do
  done <- newEmptyMVar
  other <- forkIO (loser `finally` putMVar done ())
  _ <- spawn "winner" (winner >> putMVar done ())
  takeMVar done >> killThread other >> takeMVar done

command :: Command
command [how, from, to] = Just $ do
  _ <- c_dup2 (read from) reused
  let fetch = void (window "fetch" (0 <$ receive "manager"))
  endedBy (send (read to)) $ case how of
    "tree" -> both (threadDelay 1000) (both (threadDelay 1000) (join (spawn "leaf" fetch)))
    "race" -> race fetch (threadDelay 60000000)
    _ -> receive how
command ["mvar"] = Just $ do
  box <- newEmptyMVar
  endedBy (performMajorGC >> putMVar box ()) (takeMVar box)
command ["stm"] = Just $ do
  flag <- newTVarIO False
  endedBy (atomically (writeTVar flag True)) (atomically (readTVar flag >>= (`unless` retry)))
command ["black-hole"] = Just $ do
  entered <- newEmptyMVar
  gate <- newEmptyMVar
  value <- unsafeInterleaveIO (putMVar entered () >> takeMVar gate)
  _ <- spawn "evaluator" (evaluate value)
  takeMVar entered >> endedBy (putMVar gate ()) (evaluate value)
command ["spin"] = Just (Object <$> window "wait" (0 <$ both (pure ()) (void (safeSpin 60000))))
command ["idle"] = Just (Object <$> window "wait" (pure 0))
command _ = Nothing

main :: IO ()
main = workloadMain command
