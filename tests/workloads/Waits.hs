-- | Windows whose time goes to one known place.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (replicateM, replicateM_, unless, void)
import Data.IORef (modifyIORef', newIORef, readIORef)
import Debug.Trace (traceEventIO)
import Foreign (allocaArray, peekElemOff)
import GHC.Conc (atomically, newTVarIO, readTVar, retry, writeTVar)
import GHC.Stats
import Measure
import System.Posix.Internals (c_close, c_pipe)
import System.Posix.Types (Fd (..))
import Workload

-- | Blocks in that way until another thread, or the clock, ends it after that many microseconds.
blockOn :: String -> Int -> IO ()
blockOn "delay" duration = threadDelay duration
blockOn "foreign" duration = safeSleep duration
blockOn "mvar" duration = do
  box <- newEmptyMVar
  later duration (putMVar box ())
  takeMVar box
blockOn "stm" duration = do
  flag <- newTVarIO False
  later duration (atomically (writeTVar flag True))
  atomically (readTVar flag >>= (`unless` retry))
blockOn "io" duration = allocaArray 2 $ \ends -> do
  0 <- c_pipe ends
  later duration (peekElemOff ends 1 >>= void . c_close)
  peekElemOff ends 0 >>= threadWaitRead . Fd
blockOn other _ = fail ("cannot block on " ++ other)

later :: Int -> IO () -> IO ()
later duration action = void (forkIO (threadDelay duration >> action))

-- | Keeps all that it allocates. Every major collection copies it again.
hoard :: Int -> IO ()
hoard cells = do
  kept <- newIORef []
  replicateM_ cells (modifyIORef' kept (() :))
  readIORef kept >>= void . evaluate . length

-- | Adds what the runtime and the kernel say of the whole process meanwhile. Needs @+RTS -T@.
withTotals :: IO Fields -> IO Fields
withTotals action = do
  before <- getRTSStats
  cpuBefore <- processCpuNs
  fields <- action
  cpuAfter <- processCpuNs
  after <- getRTSStats
  let gained field = fromIntegral (field after - field before)
  pure $
    ("gc_elapsed_ns" .= gained gc_elapsed_ns)
      : ("gc_cpu_ns" .= gained gc_cpu_ns)
      : ("process_cpu_ns" .= cpuAfter - cpuBefore)
      : fields

-- | A window that works, has a forked thread work, and then does what is given.
delegate :: IO () -> IO Json
delegate rest = do
  child <- newEmptyMVar
  parent <- withTotals . window "parent" $ do
    wait <- spawn "child" (measured (pure ()) (pure ()) (allocate 900 >> work 150))
    allocate 300 >> work 50 <* (wait >>= putMVar child) <* rest
  fields <- takeMVar child
  pure (Object [("parent", Object parent), ("child", Object fields)])

empty :: Int -> Int -> IO Json
empty outer inner = do
  replicateM_ outer $ do
    traceEventIO "START:outer"
    replicateM_ inner (traceEventIO "START:empty" >> traceEventIO "END:empty")
    traceEventIO "END:outer"
  pure (Object [])

command :: Command
command ["work", threads, milliseconds] = Just . together $
  [("worker-" ++ show n, window "wait" (work (read milliseconds))) | n <- [1 .. read threads :: Int]]
command ["take-turns", threads, turns] = Just . together $
  [ ("worker-" ++ show n, window "wait" (sum <$> replicateM (read turns) (work 2 <* yield)))
  | n <- [1 .. read threads :: Int]
  ]
command ["block", how, us] = Just (Object <$> window "wait" (0 <$ blockOn how (read us)))
command ["hoard", cells] = Just (Object <$> withTotals (window "wait" (0 <$ hoard (read cells))))
command ["sleep-through-gc", cells] = Just $ do
  box <- newEmptyMVar
  opened <- newEmptyMVar
  together
    [ ("sleeper", window "wait" (putMVar opened () >> takeMVar box))
    , ("hoarder", takeMVar opened >> withTotals ([] <$ hoard (read cells)) <* putMVar box 0)
    ]
command ["spin-aside"] = Just (Object [] <$ spawn "spinner" (safeSpin 600000000))
command ["delegate", cells] = Just (delegate (hoard (read cells)))
command ["empty", outer, inner] = Just (empty (read outer) (read inner))
command _ = Nothing

main :: IO ()
main = allocate 8192 >> workloadMain command
