-- | Short threads that share a label, as a server's do, and collections that time themselves.
module Main (main) where

import Control.Concurrent
import Control.Monad (forM, replicateM)
import Debug.Trace (traceEventIO)
import GHC.Conc (getAllocationCounter, labelThread)
import GHC.Stats (RTSStats (..), getRTSStats)
import Measure (allocate)
import System.Mem (performMajorGC)
import Workload

marked :: String -> IO a -> IO a
marked tag action = traceEventIO ("START:" ++ tag) *> action <* traceEventIO ("END:" ++ tag)

-- | All are inside their request at one time, between its two children.
wave :: Int -> IO [Json]
wave width = do
  gate <- newEmptyMVar
  started <- forM [1 .. width] . const $ do
    arrived <- newEmptyMVar
    done <- newEmptyMVar
    thread <- forkIO $ do
      myThreadId >>= (`labelThread` "worker")
      marked "request" $ do
        marked "parse" (allocate 4)
        putMVar arrived () >> readMVar gate
        marked "reply" (allocate 4)
      putMVar done ()
    pure (thread, arrived, done)
  mapM_ (\(_, arrived, _) -> takeMVar arrived) started
  putMVar gate ()
  forM started $ \(thread, _, done) -> Number (threadNumber thread) <$ takeMVar done

-- | Major collections of a heap that takes a while to copy, each between two readings of the clock.
collect :: Int -> IO Json
collect count = do
  let live = [1 .. 200000 + count]
  before <- sum live `seq` performMajorGC >> getRTSStats
  from <- wallNs
  times <- replicateM count $ (\start end -> List [Number start, Number end])
    <$> wallNs <* performMajorGC <*> wallNs
  to <- wallNs
  after <- getRTSStats
  let gain :: Integral a => (RTSStats -> a) -> Int
      gain field = fromIntegral (field after - field before)
  pure . Object $
    [ "from_ns" .= from, "to_ns" .= to, ("times", List times), "live" .= length live
    , "collections" .= gain gcs, "gc_ns" .= gain gc_elapsed_ns ]

allocating :: Int -> Int -> IO Json
allocating count kibibytes = do
  sizes <- replicateM count . marked "allocate" $
    (-) <$> getAllocationCounter <* allocate kibibytes <*> getAllocationCounter
  pure (Object ["alloc_bytes" .= fromIntegral (sum sizes)])

command :: Command
command ["waves", count, width] = Just (List . concat <$> replicateM (read count) (wave (read width)))
command ["collect", count] = Just (collect (read count))
command ["allocate", count, kib] = Just (allocating (read count) (read kib))
command _ = Nothing

main :: IO ()
main = workloadMain command
