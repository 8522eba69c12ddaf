-- | Threads that do little but hand work to each other, which is what the probes cost most.
module Main (main) where

import Control.Concurrent
import Control.Concurrent.STM
import Control.Exception (evaluate)
import Control.Monad (replicateM, replicateM_)
import Data.IORef
import Debug.Trace (traceEventIO)
import Workload

-- | Starts a thread that echoes, and gives one round trip to it.
echo :: IO q -> (q -> IO ()) -> (q -> IO ()) -> IO (IO ())
echo new put get = do
  (there, back) <- (,) <$> new <*> new
  let answer = get there >> put back >> answer
  (put there >> get back) <$ forkIO answer

trip :: String -> Maybe (IO (IO ()))
trip "chan" = Just (echo newChan (`writeChan` ()) readChan)
trip "tbqueue" =
  Just (echo (newTBQueueIO 1) (atomically . (`writeTBQueue` ())) (atomically . readTBQueue))
trip "stm" = Just (echo (newTVarIO False) (atomically . (`writeTVar` True)) (atomically . await))
  where
    await flag = readTVar flag >>= check >> writeTVar flag False
trip "fork" = Just . pure $ newEmptyMVar >>= \done -> forkIO (putMVar done ()) >> takeMVar done
trip "alloc" = Just $ (\cell -> mapM_ (fill cell) [1 .. 40]) <$> newIORef []
  where
    fill cell size = writeIORef cell =<< evaluate (replicate 2 (size :: Int))
trip _ = Nothing

-- | That many windows of 1,000 trips. It runs unbound, as the threads of a server do.
run :: Int -> IO (IO ()) -> IO Json
run windows prepare = runInUnboundThread $ do
  once <- prepare
  (wall, cpu) <- (,) <$> wallNs <*> processCpuNs
  replicateM_ windows (window (replicateM_ 1000 once))
  (wall', cpu') <- (,) <$> wallNs <*> processCpuNs
  pure (Object ["wall_ns" .= wall' - wall, "cpu_ns" .= cpu' - cpu])

-- | Windows of that many trips for that long, with the time of each, while four more windows of the
-- same tag last all of it.
serve :: Int -> Int -> IO (IO ()) -> IO Json
serve trips ms prepare = do
  once <- prepare
  over <- newEmptyMVar
  requests <- replicateM 4 $ do
    step <- newEmptyMVar
    _ <- forkIO (window (putMVar step () >> readMVar over) >> putMVar step ())
    step <$ takeMVar step
  (began, cpu) <- (,) <$> wallNs <*> processCpuNs
  let loop walls before
        | before - began >= ms * 1000000 = pure walls
        | otherwise = do
            after <- window (replicateM_ trips once) >> wallNs
            let wall = after - before
            wall `seq` loop (Number wall : walls) after
  walls <- loop [] began
  cpu' <- processCpuNs
  putMVar over () >> mapM_ takeMVar requests
  pure (Object [("walls_ns", List walls), "cpu_ns" .= cpu' - cpu])

window :: IO () -> IO ()
window work = traceEventIO "START:w" >> work >> traceEventIO "END:w"

command :: Command
command ["bound", kind, trips, ms] = serve (read trips) (read ms) <$> trip kind
command [kind, trips, ms] = runInUnboundThread . serve (read trips) (read ms) <$> trip kind
command [kind, windows] = run (read windows) <$> trip kind
command _ = Nothing

main :: IO ()
main = workloadMain command
