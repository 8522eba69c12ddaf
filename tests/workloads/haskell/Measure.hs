-- | Work whose cost a Haskell thread can know.
--
-- An OS thread's clock also counts the collector and other Haskell threads. Neither can run on it
-- during a foreign call, so the work is done in such calls, each of which times itself. The
-- allocation between them is short, and lets the runtime preempt the thread and collect.
module Measure
  ( Fields
  , work
  , allocate
  , safeSpin
  , safeSleep
  , spinAround
  , osThread
  , measured
  , window
  , spawn
  , together
  , collections
  ) where

import Control.Concurrent
import Control.Exception (SomeException, evaluate, throwIO)
import Control.Monad (foldM, forM_, (<$!>))
import Data.IORef (newIORef, writeIORef)
import Debug.Trace (traceEventIO)
import Foreign (FunPtr, freeHaskellFunPtr)
import GHC.Conc (getAllocationCounter, labelThread)
import GHC.Stats (gcs, getRTSStats)
import Workload

type Fields = [(String, Json)]

foreign import ccall unsafe "measure_spin" unsafeSpin :: Int -> IO Int
foreign import ccall unsafe "measure_os_thread" osThread :: IO Int
foreign import ccall safe "measure_spin" safeSpin :: Int -> IO Int
foreign import ccall safe "measure_sleep" safeSleep :: Int -> IO ()
foreign import ccall safe "measure_spin_around" callAround :: Int -> FunPtr (IO ()) -> IO Int
foreign import ccall "wrapper" wrap :: IO () -> IO (FunPtr (IO ()))

-- | Allocates about that many KiB in small objects.
allocate :: Int -> IO ()
allocate kibibytes = do
  sink <- newIORef 0
  forM_ [1 .. kibibytes * 64] (writeIORef sink)
{-# NOINLINE allocate #-}

-- | Works for that many milliseconds of CPU time, and returns the nanoseconds that it took.
work :: Int -> IO Int
work milliseconds = foldM step 0 [milliseconds, milliseconds - 2 .. 1]
  where
    step total left = allocate 5 >> (+ total) <$!> unsafeSpin (1000 * min 2 left)

-- | A safe call that spins for that many microseconds before and after calling back.
spinAround :: Int -> IO () -> IO Int
spinAround duration action = do
  callback <- wrap action
  callAround duration callback <* freeHaskellFunPtr callback

-- | Runs an action that returns its CPU time between two others. The wall time is taken both
-- inside and outside those.
measured :: IO () -> IO () -> IO Int -> IO Fields
measured open close action = do
  outsideStart <- wallNs
  open
  insideStart <- wallNs
  counterStart <- getAllocationCounter
  cpu <- action
  counterEnd <- getAllocationCounter
  insideEnd <- wallNs
  close
  outsideEnd <- wallNs
  me <- myThreadId
  pure
    [ "id" .= threadNumber me
    , "cpu_ns" .= cpu
    , "alloc_bytes" .= fromIntegral (counterStart - counterEnd)
    , "wall_inside_ns" .= insideEnd - insideStart
    , "wall_outside_ns" .= outsideEnd - outsideStart
    ]

window :: String -> IO Int -> IO Fields
window tag action = do
  let (start, end) = ("START:" ++ tag, "END:" ++ tag)
  _ <- evaluate (length start + length end)
  measured (traceEventIO start) (traceEventIO end) action

-- | Forks a thread that labels itself, and returns the action that waits for its result.
spawn :: String -> IO a -> IO (IO a)
spawn label action = do
  result <- newEmptyMVar
  _ <- forkFinally (myThreadId >>= (`labelThread` label) >> action) (putMVar result)
  pure (readMVar result >>= either (\failure -> throwIO (failure :: SomeException)) pure)

-- | Runs each action on a new thread with that label, and gives their measurements by label.
together :: [(String, IO Fields)] -> IO Json
together actions = do
  waits <- mapM (uncurry spawn) actions
  Object . zip (map fst actions) . map Object <$> sequence waits

-- | Garbage collections so far. Needs @+RTS -T@.
collections :: IO Int
collections = fromIntegral . gcs <$!> getRTSStats
