-- | Keeps data, threads and windows alive on request, and says what the runtime knows of its heap.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forever, replicateM, replicateM_)
import Data.IORef
import Debug.Trace (traceEventIO)
import Foreign.StablePtr (newStablePtr)
import GHC.Stats
import Measure (allocate)
import System.Mem (performMajorGC)
import Workload

-- | The runtime has these as of its last collection.
stats :: IO Json
stats = do
  now <- getRTSStats
  pure $ Object
    [ "collections" .= fromIntegral (gcs now)
    , "major" .= fromIntegral (major_gcs now)
    , "heap_bytes" .= fromIntegral (gcdetails_mem_in_use_bytes (gc now))
    ]

-- | Returns once that many threads have done the first action, and go on to the second.
spawn :: Int -> IO () -> IO () -> IO [ThreadId]
spawn count first rest = do
  begun <- newEmptyMVar
  replicateM count (forkIO (first >> putMVar begun () >> rest) <* takeMVar begun)

command :: IORef [[Int]] -> IORef [ThreadId] -> MVar () -> Command
command kept threads never line = case line of
  ["stats"] -> Just stats
  ["keep", count] -> done $ do
    let numbers = [1 .. read count]
    _ <- evaluate (sum numbers)
    modifyIORef kept (numbers :)
  ["allocate"] -> done (allocate 8192)
  ["major"] -> done performMajorGC
  ["block", count] -> done (block (read count) (pure ()))
  ["stick", count, tag] -> done (block (read count) (traceEventIO ("START " ++ tag)))
  ["kill", count] -> done $ do
    (doomed, rest) <- splitAt (read count) <$> readIORef threads
    writeIORef threads rest >> mapM_ killThread doomed
  ["pass", count] -> done (replicateM_ (read count) (spawn 1 (pure ()) (pure ())))
  ["churn"] -> done (spawn 1 (pure ()) (forever (allocate 512 >> threadDelay 1000)))
  _ -> Nothing
  where
    done action = Just (action >> pure (Number 0))
    block count first = spawn count first (takeMVar never) >>= \new -> modifyIORef threads (new ++)

main :: IO ()
main = do
  kept <- newIORef []
  threads <- newIORef []
  never <- newEmptyMVar
  _ <- newStablePtr (kept, never)
  workloadMain (command kept threads never)
