{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE LambdaCase #-}

-- | Code with known shares of the time, for stack profiles. A plain build has symbols only for
-- what a module exports, so this exports all.
module Main where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM, forever, join, replicateM, replicateM_, void)
import Data.Bits (shiftR, xor)
import Data.IORef (newIORef, readIORef, writeIORef)
import Debug.Trace (traceEventIO)
import GHC.Conc (labelThread)
import GHC.Stats (gc_cpu_ns, getRTSStats)
import Measure
import System.Mem (performMajorGC)
import Workload

heavy, light, outside :: Int -> Int -> Int
heavy 0 !state = state
heavy steps state = heavy (steps - 1) ((state * 6364136223846793005 + 3) `xor` shiftR state 7)
{-# NOINLINE heavy #-}
light 0 !state = state
light steps state = light (steps - 1) ((state * 6364136223846793005 + 5) `xor` shiftR state 7)
{-# NOINLINE light #-}
outside 0 !state = state
outside steps state = outside (steps - 1) ((state * 6364136223846793005 + 7) `xor` shiftR state 7)
{-# NOINLINE outside #-}

-- The additions keep these from being tail calls.
parse, render :: Int -> Int -> Int
parse steps seed = heavy steps seed + 1
{-# NOINLINE parse #-}
render steps seed = light steps seed + 2
{-# NOINLINE render #-}

descend :: Int -> Int -> Int
descend 0 seed = heavy 50000000 seed
descend depth seed = descend (depth - 1) seed `xor` depth
{-# NOINLINE descend #-}

-- | Nothing allocates meanwhile, so the OS thread's clock is this thread's.
timed :: (Int -> Int) -> IO Int
timed function = do
  start <- osThreadCpuNs
  _ <- evaluate (function start)
  subtract start <$> osThreadCpuNs
{-# NOINLINE timed #-}

request :: IO a -> IO a
request action = traceEventIO "START:request" *> action <* traceEventIO "END:request"

-- | 3 and 1 of that many steps inside a window, and 2 outside.
split :: Int -> Int -> IO Fields
split rounds steps = do
  times <- replicateM rounds $ do
    (inHeavy, inLight) <- request ((,) <$> timed (parse (3 * steps)) <*> timed (render steps))
    inOutside <- timed (outside (2 * steps))
    allocate 64
    pure [inHeavy, inLight, inOutside]
  pure (zipWith (.=) ["heavy_ns", "light_ns", "outside_ns"] (foldr1 (zipWith (+)) times))

awaitReply :: MVar Int -> IO Int
awaitReply reply = takeMVar reply >>= \value -> pure $! value + 1
{-# NOINLINE awaitReply #-}

-- | Windows that wait for an MVar for that many microseconds.
waitForReplies :: Int -> Int -> IO Fields
waitForReplies rounds duration = do
  reply <- newEmptyMVar
  _ <- spawn "replier" (replicateM_ rounds (threadDelay duration >> putMVar reply 1))
  start <- wallNs
  replicateM_ rounds (request (awaitReply reply))
  end <- wallNs
  pure ["waited_ns" .= end - start]

callSafely :: Int -> IO Int
callSafely duration = safeSpin duration >>= \used -> pure $! used + 1
{-# NOINLINE callSafely #-}

collect :: IO Fields
collect = do
  live <- forM [1 .. 300000 :: Int] (evaluate . (* 2))
  before <- gc_cpu_ns <$> getRTSStats
  replicateM_ 30 performMajorGC
  after <- gc_cpu_ns <$> getRTSStats
  pure ["gc_ns" .= fromIntegral (after - before), "sum" .= sum live]

-- | The process's CPU time, and the collector's part of it.
clocked :: IO Fields -> IO Fields
clocked action = do
  let clocks = (,) <$> processCpuNs <*> (gc_cpu_ns <$> getRTSStats)
  ((cpu, gc), fields, (cpu', gc')) <- (,,) <$> clocks <*> action <*> clocks
  pure (["cpu_ns" .= cpu' - cpu, "gc_ns" .= fromIntegral (gc' - gc)] ++ fields)

-- | Lists that live just long enough to be copied, and as much work that allocates nothing.
churn :: Int -> IO Fields
churn rounds = do
  kept <- newIORef []
  times <- forM [1 .. rounds] $ \seed -> do
    forM [seed .. seed + 20000] evaluate >>= writeIORef kept
    timed (parse 500000)
  ["parse_ns" .= sum times] <$ (readIORef kept >>= evaluate . length)

-- | Round trips through two channels, with 3 and 1 of that many steps at the ends.
pingPong :: Int -> Int -> IO ()
pingPong trips steps = do
  (there, back) <- (,) <$> newChan <*> newChan
  _ <- spawn "pong" (forever (readChan there >>= evaluate . render steps >>= writeChan back))
  replicateM_ trips (writeChan there 1 >> readChan back >>= evaluate . parse (3 * steps))

-- | Each way to hand on work inside a window, and a thread that works beside it.
family :: Int -> IO Fields
family duration = do
  beside <- spawn "beside" (work duration)
  used <- request (mapM inner ways)
  zipWith (.=) (map fst ways) used <$ beside
  where
    inner (name, way) = do
      used <- newEmptyMVar
      way (myThreadId >>= (`labelThread` name) >> work duration >>= putMVar used)
      takeMVar used
    ways =
      [("child", void . forkIO), ("grandchild", void . forkIO . void . forkIO), ("callback", void . spinAround 0)]
        ++ [("bound", void . forkIO . void . forkOS) | rtsSupportsBoundThreads]

onThread :: IO Fields -> Maybe (IO Json)
onThread action = Just (spawn "server" action >>= fmap Object)

main :: IO ()
main = workloadMain $ \case
  ["split", rounds, steps] -> onThread (split (read rounds) (read steps))
  ["deep", depth] -> onThread ((\used -> ["heavy_ns" .= used]) <$> timed (descend (read depth)))
  ["wait", rounds, duration] -> onThread (waitForReplies (read rounds) (read duration))
  ["stuck"] -> onThread ([] <$ spawn "stuck" (request (void (threadDelay 600000000))))
  ["unsafe", duration] -> onThread ((\used -> ["cpu_ns" .= used]) <$> request (work (read duration)))
  ["safe", duration] ->
    onThread ((\used -> ["cpu_ns" .= used]) <$> request (callSafely (1000 * read duration)))
  ["background"] -> onThread ([] <$ (spawn "caller" (safeSpin 600000000) >> threadDelay 50000))
  ["sleep", duration] -> onThread ([] <$ request (safeSleep (1000 * read duration)))
  ["collect"] -> onThread collect
  ["churn", rounds] -> onThread (clocked (churn (read rounds)))
  ["ping-pong", trips, steps] -> onThread (clocked ([] <$ request (pingPong (read trips) (read steps))))
  ["family", duration] -> onThread (family (read duration))
  ["spin"] -> Just (Object [] <$ (putStrLn "{}" >> join (spawn "spinner" (safeSpin 600000000))))
  _ -> Nothing
