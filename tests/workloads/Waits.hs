-- | Windows whose time goes to one known place.
module Main (main) where

import Control.Concurrent
import Control.Exception (AsyncException (ThreadKilled), catch, evaluate, mask_, onException)
import Control.Monad (forever, replicateM, replicateM_, unless, void, when)
import Data.IORef (modifyIORef', newIORef, readIORef)
import Data.List (stripPrefix)
import Debug.Trace (traceEventIO)
import Foreign (Ptr, allocaArray, newStablePtr, nullPtr, peekElemOff, withArray)
import Foreign.C (CInt (..))
import GHC.Conc
  (ThreadStatus (..), atomically, newTVarIO, readTVar, registerDelay, retry, threadStatus, writeTVar)
import GHC.Stats
import Measure
import System.IO.Unsafe (unsafePerformIO)
import System.Mem (performMajorGC)
import System.Posix.Internals (c_close, c_pipe)
import System.Posix.Types (Fd (..))
import System.Timeout (timeout)
import Workload

-- | Blocks in that way until another thread, or the clock, ends it after that many microseconds.
blockOn :: String -> Int -> IO ()
blockOn "delay" duration = threadDelay duration
blockOn "foreign" duration = safeSleep duration
blockOn "mvar" duration = do
  box <- newEmptyMVar
  later duration (putMVar box ())
  takeMVar box
blockOn "put-mvar" duration = do
  box <- newMVar duration
  later duration (void (takeMVar box))
  putMVar box (duration + 1)
blockOn "stm" duration = do
  flag <- newTVarIO False
  later duration (atomically (writeTVar flag True))
  atomically (readTVar flag >>= (`unless` retry))
blockOn "io" duration = closedAfter duration >>= threadWaitRead
blockOn "stm-io" duration = closedAfter duration >>= threadWaitReadSTM >>= atomically . fst
blockOn "stm-delay" duration = do
  flag <- registerDelay duration
  atomically (readTVar flag >>= \rung -> if rung then pure (Just flag) else retry) >>= void . evaluate
blockOn "fed" duration = do
  clock <- timerfdCreate 1 0
  0 <- withArray [0, 0, 0, 1000 * duration] (\times -> timerfdSet clock 0 times nullPtr)
  threadWaitRead (Fd clock)
blockOn "guarded-mvar" duration = do
  box <- newEmptyMVar
  later duration (putMVar box ())
  mask_ (takeMVar box `onException` print (duration + 1))
blockOn "masked-timeout-mvar" duration = do
  box <- newEmptyMVar
  later (1000 * duration) (putMVar box ())
  void (mask_ (timeout duration (takeMVar box)))
blockOn other duration
  | Just how <- stripPrefix "timeout-" other = void (timeout duration (blockOn how (1000 * duration)))
  | Just how <- stripPrefix "kill-" other = do
      me <- myThreadId
      later duration (killThread me)
      blockOn how (1000 * duration) `catch` \ThreadKilled -> pure ()
  | otherwise = fail ("cannot block on " ++ other)

foreign import ccall unsafe "timerfd_create" timerfdCreate :: CInt -> CInt -> IO CInt
foreign import ccall unsafe "timerfd_settime" timerfdSet :: CInt -> CInt -> Ptr Int -> Ptr Int -> IO CInt

closedAfter :: Int -> IO Fd
closedAfter duration = allocaArray 2 $ \ends -> do
  0 <- c_pipe ends
  peekElemOff ends 1 >>= later duration . void . c_close
  Fd <$> peekElemOff ends 0

-- | A window that blocks, and a major collection that begins after a short wait of another thread's.
collectDuring :: String -> String -> Int -> IO Json
collectDuring lead how duration = do
  waiter <- myThreadId
  opened <- newEmptyMVar
  collector <- spawn "collector" $ do
    start <- takeMVar opened
    let await = threadStatus waiter >>= \status -> when (status == ThreadRunning) (yield >> await)
    await >> blockOn lead 1000
    withTotals $ do
      before <- wallNs
      performMajorGC
      after <- wallNs
      pure ["due_ns" .= start + 1000 * duration, "collecting_ns" .= before, "collected_ns" .= after]
  _ <- window "wait" (0 <$ (wallNs >>= putMVar opened >> blockOn how duration))
  Object <$> collector

-- | The thread that does it is no fork of the caller's.
later :: Int -> IO () -> IO ()
later duration action = writeChan errands (threadDelay duration >> action)

errands :: Chan (IO ())
errands = unsafePerformIO newChan
{-# NOINLINE errands #-}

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

foreign import ccall unsafe "measure_spin" unsafeSpin :: Int -> IO Int

-- | A window that keeps yielding, while an unsafe call draws out the pause that ends a concurrent marking.
workThroughSync :: IO Json
workThroughSync = do
  before <- getRTSStats
  [opened, spun, closed] <- replicateM 3 newEmptyMVar
  let idle = work 1 >> yield >> tryTakeMVar spun >>= maybe idle pure
  _ <- forkOn 1 (window "wait" (0 <$ (putMVar opened () >> idle)) >> putMVar closed ())
  _ <- forkOn 0 $ do
    takeMVar opened >> performMajorGC
    unsafeSpin 200000 >> threadDelay 20000 >> putMVar spun ()
  takeMVar closed
  after <- getRTSStats
  let gained field = fromIntegral (field after - field before)
  pure (Object ["sync_ns" .= gained nonmoving_gc_sync_elapsed_ns, "gc_ns" .= gained gc_elapsed_ns])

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
command ["keep", cells] = Just $ do
  let kept = [1 .. read cells :: Int]
  _ <- evaluate (sum kept) >> newStablePtr kept
  Object [] <$ performMajorGC
command ["collect-during", lead, how, us] = Just (collectDuring lead how (read us))
command ["work-through-sync"] = Just workThroughSync
command ["spin-aside"] = Just (Object [] <$ spawn "spinner" (safeSpin 600000000))
command ["delegate", cells] = Just (delegate (hoard (read cells)))
command ["empty", outer, inner] = Just (empty (read outer) (read inner))
command _ = Nothing

main :: IO ()
main = allocate 8192 >> forkIO (forever (readChan errands >>= forkIO)) >> workloadMain command
