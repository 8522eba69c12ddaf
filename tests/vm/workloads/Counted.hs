-- | A little of all that perfd sees in a Haskell program. It is one program, and a short one,
-- because its compiler runs under emulation.
module Main (main, outer, inner, arrays, awaitReply) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM, join, replicateM_, unless, void, (<$!>))
import Data.IORef
import Debug.Trace (traceEventIO, traceMarkerIO)
import Foreign (Ptr, allocaArray, newStablePtr, peekElemOff)
import Foreign.C (CInt (..))
import GHC.Conc hiding (threadWaitRead)
import GHC.Stats
import Measure
import System.Mem (performGC)
import Workload

foreign import ccall unsafe "counted_loop" loop :: Int -> IO ()
foreign import ccall unsafe "pipe" pipe :: Ptr CInt -> IO CInt
foreign import ccall unsafe "close" close :: CInt -> IO CInt

data Kept = Kept !Int !Kept | None

-- | Three threads that take turns. They run 1, 2 and 4 times that many loops of 2 million
-- instructions.
loops :: Int -> IO Json
loops unit = together [("loop-" ++ show share, worker share) | share <- [1, 2, 4]]
  where
    worker share = window "loop" (0 <$ replicateM_ (unit * share) (loop 2000000 >> yield))

-- | Three threads that the runtime preempts and collects for.
interleave :: IO Json
interleave = together [("work-" ++ show share, window "work" (work (20 * share))) | share <- [1, 2, 4]]

recount :: IO Json
recount = do
  traceMarkerIO "START:recount"
  first <- counted (allocate 300)
  setAllocationCounter 1000000000
  second <- counted (allocate 500)
  traceMarkerIO "END:recount"
  pure (Object ["alloc_bytes" .= first + second])
  where
    counted action = do
      before <- getAllocationCounter
      () <- action
      fromIntegral . (before -) <$!> getAllocationCounter

-- | The window's CPU time is that of its forks.
forks :: IO Json
forks = fmap Object . window "forks" $ do
  results <- forM [forkIO, forkOn 0, forkIO] $ \fork -> do
    result <- newEmptyMVar
    result <$ fork (work 20 >>= putMVar result)
  sum <$> mapM takeMVar results

-- | A window for each kind of wait, which another thread ends after a pause.
waits :: IO Json
waits = do
  box <- newEmptyMVar
  flag <- newTVarIO False
  [from, to] <- allocaArray 2 $ \ends -> pipe ends >> mapM (peekElemOff ends) [0, 1]
  Object <$> sequence
    [ wait "delay" (threadDelay 50000) (pure ())
    , wait "mvar" (takeMVar box) (putMVar box ())
    , wait "stm" (atomically (readTVar flag >>= (`unless` retry))) (atomically (writeTVar flag True))
    , wait "io" (threadWaitRead (fromIntegral from)) (void (close to))
    , wait "foreign" (safeSleep 50000) (pure ())
    ]
  where
    wait tag action end = do
      _ <- forkIO (threadDelay 50000 >> end)
      (,) tag . Object <$> window tag (0 <$ action)

-- | Three quarters of the time are in C, called from 'inner', and one in C called from 'outer'.
outer, inner :: Int -> IO ()
outer count = inner count >> loop count >> traceEventIO "round"
inner count = loop (3 * count) >> allocate 64
{-# NOINLINE outer #-}
{-# NOINLINE inner #-}

arrays :: Int -> IO ()
arrays count = replicateM_ count (allocaArray 25000 (\array -> peekElemOff (array :: Ptr CInt) 0 >>= evaluate))
{-# NOINLINE arrays #-}

awaitReply :: MVar Int -> IO ()
awaitReply box = takeMVar box >>= print
{-# NOINLINE awaitReply #-}

hang :: IO Json
hang = do
  thread <- forkIO (newEmptyMVar >>= awaitReply)
  labelThread thread "hung"
  _ <- newStablePtr thread
  Number (threadNumber thread) <$ threadDelay 10000

keep :: Int -> IO Json
keep count = do
  _ <- evaluate (foldr Kept None [1 .. count]) >>= newIORef >>= newStablePtr
  details <- replicateM_ 2 performGC >> gc <$> getRTSStats
  pure . Object $
    [ "live_bytes" .= fromIntegral (gcdetails_live_bytes details)
    , "heap_bytes" .= fromIntegral (gcdetails_mem_in_use_bytes details)
    ]

command :: Command
command ["loops", unit] = Just (loops (read unit))
command ["interleave"] = Just interleave
command ["recount"] = Just recount
command ["forks"] = Just forks
command ["waits"] = Just waits
command ["collections"] = Just (Number <$> collections)
command ["collect"] = Just (Object <$> window "collect" (0 <$ performGC))
command ["nest", rounds] = Just $ do
  join . spawn "nested" . void . window "nest" $ 0 <$ replicateM_ (read rounds) (outer 1000000)
  pure (Number 0)
command ["allocate", kibibytes] = Just (Object <$> window "allocate" (0 <$ allocate (read kibibytes)))
command ["arrays", count] = Just (Object <$> window "arrays" (0 <$ arrays (read count)))
command ["hang"] = Just hang
command ["keep", count] = Just (keep (read count))
command _ = Nothing

main :: IO ()
main = allocate 8192 >> workloadMain command
