-- | Threads that do little but hand work to each other, which is what the probes cost most.
module Main (main) where

import Control.Concurrent
import Control.Concurrent.STM
import Control.Monad (replicateM_)
import Debug.Trace (traceEventIO)
import Workload

-- | Starts a thread that echoes, and gives one round trip to it.
echo :: IO q -> (q -> IO ()) -> (q -> IO ()) -> IO (IO ())
echo new put get = do
  (there, back) <- (,) <$> new <*> new
  let serve = get there >> put back >> serve
  (put there >> get back) <$ forkIO serve

trip :: String -> Maybe (IO (IO ()))
trip "chan" = Just (echo newChan (`writeChan` ()) readChan)
trip "tbqueue" =
  Just (echo (newTBQueueIO 1) (atomically . (`writeTBQueue` ())) (atomically . readTBQueue))
trip "stm" = Just (echo (newTVarIO False) (atomically . (`writeTVar` True)) (atomically . await))
  where
    await flag = readTVar flag >>= check >> writeTVar flag False
trip "fork" = Just . pure $ newEmptyMVar >>= \done -> forkIO (putMVar done ()) >> takeMVar done
trip _ = Nothing

-- | That many windows of 1,000 trips. It runs unbound, as the threads of a server do.
run :: Int -> IO (IO ()) -> IO Json
run windows prepare = runInUnboundThread $ do
  once <- prepare
  (wall, cpu) <- (,) <$> wallNs <*> processCpuNs
  replicateM_ windows (traceEventIO "START:w" >> replicateM_ 1000 once >> traceEventIO "END:w")
  (wall', cpu') <- (,) <$> wallNs <*> processCpuNs
  pure (Object ["wall_ns" .= wall' - wall, "cpu_ns" .= cpu' - cpu])

command :: Command
command [kind, windows] = run (read windows) <$> trip kind
command _ = Nothing

main :: IO ()
main = workloadMain command
