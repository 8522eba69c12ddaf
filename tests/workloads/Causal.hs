{-# LANGUAGE BangPatterns #-}

-- | Two threads that meet after each round, in the background, as in causal.c's barrier. Their work
-- allocates, so that collections fall inside it.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forever, void)
import Data.IORef
import Debug.Trace (traceEventIO)
import Workload

-- | About a microsecond for each unit. It allocates the same however many those are.
work :: IORef Int -> Int -> IO ()
work cell units = go 40000
  where
    go 0 = pure ()
    go left = do
      readIORef cell >>= evaluate . mix (units `div` 50) >>= writeIORef cell
      go (left - 1 :: Int)
    mix :: Int -> Int -> Int
    mix 0 !x = x
    mix n !x = mix (n - 1) (x * 6364136223846793005 + 1)

part :: String -> String -> IORef Int -> IO ()
part start end units = do
  cell <- newIORef 1
  traceEventIO start
  readIORef units >>= work cell
  traceEventIO end

main :: IO ()
main = do
  [first, second, rounds] <- mapM newIORef [0, 0, 0]
  [arrived, released] <- sequence [newEmptyMVar, newEmptyMVar]
  let setUnits a b = writeIORef first (read a) >> writeIORef second (read b) >> pure (Object [])
      long = forever $ do
        number <- show <$> readIORef rounds
        part ("START " ++ number ++ " long") ("STOP " ++ number ++ " long") first
        takeMVar arrived >> putMVar released ()
        modifyIORef' rounds (+ 1)
        traceEventIO "round"
      short = forever $ do
        part "START:short" "END:short" second
        putMVar arrived () >> takeMVar released
      -- A job opens on one thread and ends on the other.
      handOver = forever $ do
        number <- show <$> readIORef rounds
        traceEventIO ("START " ++ number ++ " job")
        part "START:long" "END:long" first
        putMVar arrived () >> takeMVar released
      takeOver = forever $ do
        number <- takeMVar arrived >> show <$> readIORef rounds
        part "START:short" "END:short" second
        traceEventIO ("STOP " ++ number ++ " job")
        modifyIORef' rounds (+ 1) >> putMVar released ()
      command ["start", "handover", a, b] =
        Just $ forkOn 0 handOver >> forkOn 1 takeOver >> setUnits a b
      command ["start", shape, a, b] = Just $ do
        void (forkOn 0 long)
        void (forkOn (if shape == "barrier" then 1 else 0) short)
        setUnits a b
      command ["units", a, b] = Just (setUnits a b)
      command ["time", milliseconds] = Just $ do
        (start, before) <- (,) <$> wallNs <*> readIORef rounds
        threadDelay (1000 * read milliseconds)
        (end, after) <- (,) <$> wallNs <*> readIORef rounds
        pure (Object ["wall_ns" .= end - start, "rounds" .= after - before])
      command _ = Nothing
  workloadMain command
