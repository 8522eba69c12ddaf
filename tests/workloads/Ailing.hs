-- | A service that falls ill on request: two requests deadlock, and threads and memory leak.
module Main (main) where

import Control.Concurrent
import Control.Monad (forM_, replicateM_, void)
import Debug.Trace (traceEventIO)
import Foreign (mallocForeignPtrBytes, newStablePtr)
import GHC.Conc (labelThread)
import System.Mem (performMajorGC)
import Workload

-- | The stable pointer keeps the runtime from ending a thread that nothing can wake.
spawn :: String -> IO () -> IO ()
spawn label work = forkIO (myThreadId >>= (`labelThread` label) >> work) >>= void . newStablePtr

deadlock :: IO ()
deadlock = do
  [one, other, go] <- sequence [newMVar (), newMVar (), newEmptyMVar]
  holding <- newEmptyMVar
  forM_ [(one, other), (other, one)] $ \(first, second) -> spawn "request" $ do
    traceEventIO "START:transfer"
    takeMVar first >> putMVar holding () >> readMVar go >> takeMVar second
    traceEventIO "END:transfer"
  replicateM_ 2 (takeMVar holding)
  putMVar go ()

leak :: Int -> IO ()
leak count = do
  [never, started] <- sequence [newEmptyMVar, newEmptyMVar]
  replicateM_ count (spawn "leaked" (putMVar started () >> takeMVar never) >> takeMVar started)

-- | Answers with the clock before and after.
timed :: IO () -> Maybe (IO Json)
timed work = Just $ do
  before <- wallNs
  after <- work >> wallNs
  pure (Object ["before_ns" .= before, "after_ns" .= after])

command :: Command
command ["deadlock"] = timed deadlock
command ["leak", count] = timed (leak (read count))
command ["hold", bytes] = timed (mallocForeignPtrBytes (read bytes) >>= void . newStablePtr)
command ["collect", count] = timed (replicateM_ (read count) performMajorGC)
command _ = Nothing

main :: IO ()
main = workloadMain command
