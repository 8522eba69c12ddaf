-- | Keeps the runtime's scheduler busy, and has no markers.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar)
import Control.Exception (evaluate)
import Control.Monad (replicateM_, void)
import Data.List (foldl', sort)
import System.Mem (getAllocationCounter)
import Workload

-- | Not inlined, so that the list is really built.
countDown :: Int -> [Int]
countDown 0 = []
countDown n = n : countDown (n - 1)
{-# NOINLINE countDown #-}

sortLists :: Int -> Int
sortLists lists = sum [sum (sort (take 100 (iterate scramble seed))) | seed <- [1 .. lists]]
  where
    scramble value = value * 48271 `mod` 2147483647

-- | Neither thread is the main one, which is bound to an OS thread of its own.
passMVar :: Int -> IO ()
passMVar trips = do
  (there, back, done) <- (,,) <$> newEmptyMVar <*> newEmptyMVar <*> newEmptyMVar
  _ <- forkIO (replicateM_ trips (takeMVar there >>= putMVar back))
  _ <- forkIO (replicateM_ trips (putMVar there () >> takeMVar back) >> putMVar done ())
  takeMVar done

measured :: IO () -> IO Json
measured action = do
  (counter, before) <- (,) <$> getAllocationCounter <*> processCpuNs
  action
  (after, counter') <- (,) <$> processCpuNs <*> getAllocationCounter
  pure (Object ["cpu_ns" .= after - before, "alloc_bytes" .= fromIntegral (counter - counter')])

command :: Command
command ["allocate", cells] =
  Just . measured . void . evaluate . foldl' (+) 0 $ countDown (read cells)
command ["sort", lists] = Just . measured . void . evaluate $ sortLists (read lists)
command ["mvar", trips] = Just (measured (passMVar (read trips)))
command _ = Nothing

main :: IO ()
main = workloadMain command
