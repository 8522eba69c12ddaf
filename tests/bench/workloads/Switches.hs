-- | Switches threads or collects, inside a window, so that forks and waits are measured.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar)
import Control.Exception (evaluate)
import Control.Monad (replicateM_, void)
import Data.List (foldl')
import Debug.Trace (traceEventIO)
import GHC.Stats (gcs, getRTSStats)
import Workload

-- | Not inlined, so that the list is really built.
countDown :: Int -> [Int]
countDown 0 = []
countDown n = n : countDown (n - 1)
{-# NOINLINE countDown #-}

passMVar :: Int -> IO ()
passMVar trips = do
  (there, back) <- (,) <$> newEmptyMVar <*> newEmptyMVar
  _ <- forkIO (replicateM_ trips (takeMVar there >>= putMVar back))
  replicateM_ trips (putMVar there () >> takeMVar back)

-- | Not on the main thread, which is bound to an OS thread of its own.
measured :: IO () -> IO Json
measured action = do
  done <- newEmptyMVar
  _ <- forkIO $ do
    (first, before) <- (,) <$> collections <*> processCpuNs
    traceEventIO "START:batch" >> action >> traceEventIO "END:batch"
    (after, final) <- (,) <$> processCpuNs <*> collections
    putMVar done (Object ["cpu_ns" .= after - before, "collections" .= final - first])
  takeMVar done
  where
    collections = fromIntegral . gcs <$> getRTSStats

command :: Command
command ["allocate", cells] =
  Just . measured . void . evaluate . foldl' (+) 0 $ countDown (read cells)
command ["mvar", trips] = Just (measured (passMVar (read trips)))
command _ = Nothing

main :: IO ()
main = workloadMain command
