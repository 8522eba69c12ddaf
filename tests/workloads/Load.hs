{-# LANGUAGE MagicHash, UnboxedTuples #-}

-- | The commands of load.c, and very many short threads.
module Main (main) where

import Control.Concurrent (forkIO, myThreadId, newEmptyMVar, putMVar, takeMVar)
import Control.Monad (forM, replicateM, replicateM_, when)
import Debug.Trace (traceEventIO)
import GHC.Conc (labelThread)
import GHC.Exts (Addr#, traceEvent#)
import GHC.IO (IO (..))
import Workload

-- | Unlike 'traceEventIO', this costs next to nothing while no probe is on it.
mark :: Addr# -> IO ()
mark text = IO (\state -> (# traceEvent# text state, () #))

window :: IO a -> IO a
window work = mark "START:w"# *> work <* mark "END:w"#

shortWork :: IO ()
shortWork = replicateM_ 8 osThreadCpuNs

timed :: IO Int -> IO a -> IO (Int, a)
timed clock work = do
  before <- clock
  result <- work
  after <- clock
  pure (after - before, result)

cpuOf :: IO () -> IO Int
cpuOf = fmap fst . timed osThreadCpuNs

spinUs :: Int -> IO ()
spinUs duration = osThreadCpuNs >>= loop . (+ duration * 1000)
  where
    loop end = osThreadCpuNs >>= \now -> when (now < end) (loop end)

pace :: Int -> IO Json
pace batches = do
  (wall, extras) <- timed wallNs . replicateM batches $
    (-) <$> cpuOf (replicateM_ 100 (window shortWork)) <*> cpuOf (replicateM_ 100 shortWork)
  pure (Object ["markers" .= batches * 200, "extra_ns" .= sum extras, "wall_ns" .= wall])

mix :: Int -> Int -> IO Json
mix count us = fmap (List . map Number) . replicateM count $
  replicateM_ 49 (window shortWork) >> window (cpuOf (spinUs us))

-- | Each has one window, and one of two labels.
threads :: Int -> IO Json
threads count = do
  ends <- forM (take count (cycle ["even", "odd"])) $ \label -> do
    end <- newEmptyMVar
    _ <- forkIO (myThreadId >>= (`labelThread` label) >> window (pure ()) >> putMVar end ())
    pure end
  Object [] <$ mapM_ takeMVar ends

command :: Command
command ["pace", batches] = Just (pace (read batches))
command ["mix", count, us] = Just (mix (read count) (read us))
command ["threads", count] = Just (threads (read count))
command ["start", tag] = Just (Object [] <$ traceEventIO ("START:" ++ tag))
command ["end", tag] = Just (Object [] <$ traceEventIO ("END:" ++ tag))
command _ = Nothing

main :: IO ()
main = workloadMain command
