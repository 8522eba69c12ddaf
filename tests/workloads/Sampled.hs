{-# LANGUAGE LambdaCase #-}

-- | Windows whose CPU time perfd must estimate. Each command answers with sums by tag.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad
import Data.IORef
import Debug.Trace (traceEventIO)
import Measure
import System.Mem (performGC)
import Workload

foreign import ccall unsafe "measure_spin" spin :: Int -> IO Int

-- | Repeats windows, whose actions give their CPU time, until that adds up to so many ms.
repeatedly :: Int -> String -> IO Int -> IO () -> IO Fields
repeatedly milliseconds tag action between = go 0 0 0
  where
    go :: Int -> Int -> Int -> IO Fields
    go count cpu bytes
      | cpu >= milliseconds * 1000000 =
          pure ["count" .= count, "cpu_ns" .= cpu, "alloc_bytes" .= bytes]
      | otherwise = do
          fields <- window tag action
          between
          let field name = sum [value | (key, Number value) <- fields, key == name]
          join (go (count + 1) <$> evaluate (cpu + field "cpu_ns") <*> evaluate (bytes + field "alloc_bytes"))

mix :: Int -> IO Json
mix milliseconds =
  together
    [ each "unsafe" (allocate 100 >> spin 1000) (void (spin 300))
    , each "safe" (safeSpin 1000) yield
    , each "sleepy" (threadDelay 500 >> spin 1000) yield
    , each "forks" (join (spawn "fork" (spin 1000))) yield
    ]
  where
    each tag action between = (tag, repeatedly milliseconds tag action between)

-- | The windows are mostly collections, for which they must not be billed.
collect :: Int -> IO Json
collect milliseconds = do
  live <- newIORef [1 .. 100000 :: Int]
  readIORef live >>= void . evaluate . sum
  result <- together [("collect", repeatedly milliseconds "collect" (performGC >> spin 2000) yield)]
  result <$ (readIORef live >>= evaluate . length)

-- | Each half of the timer's mean period has its own tag.
inStep :: Int -> IO Json
inStep milliseconds = do
  totals <- forM halves (const (newIORef 0))
  replicateM_ (milliseconds * 1000000 `div` half) $ do
    now <- wallNs
    let (number, into) = now `divMod` half
        tag = halves !! (number `mod` 2)
    traceEventIO ("START:" ++ tag)
    cpu <- spin ((half - into) `div` 1000 + 1)
    traceEventIO ("END:" ++ tag)
    modifyIORef' (totals !! (number `mod` 2)) (+ cpu)
  Object . zipWith (.=) halves <$> mapM readIORef totals
  where
    (half, halves) = (809017, ["even", "odd"])

-- | So many hundreds of short threads with a window each, at most 50,000 a second.
crowd :: Int -> IO Json
crowd hundreds = do
  done <- newEmptyMVar
  replicateM_ hundreds $ do
    replicateM_ 100 $ do
      _ <- forkIO (traceEventIO "START:one" >> traceEventIO "END:one" >> putMVar done ())
      takeMVar done
    threadDelay 2000
  pure (Number (100 * hundreds))

-- | Switches threads as fast as it can for so many ms, which no limit on the overhead allows.
chatter :: Int -> IO ()
chatter milliseconds = do
  (ping, pong) <- (,) <$> newEmptyMVar <*> newEmptyMVar
  echo <- forkIO (forever (takeMVar ping >>= putMVar pong))
  end <- (+ milliseconds * 1000000) <$> wallNs
  let go = replicateM_ 100 (putMVar ping () >> takeMVar pong) >> wallNs >>= \now -> when (now < end) go
  go >> killThread echo

main :: IO ()
main = do
  (orders, answers) <- (,) <$> newEmptyMVar <*> newEmptyMVar
  let obey total = takeMVar orders >>= maybe (pure total) (\milliseconds -> do
        allocate 1000
        cpu <- work milliseconds
        putMVar answers (Number cpu)
        obey (total + cpu))
      order wish = putMVar orders wish >> takeMVar answers
  workloadMain $ \case
    ["mix", milliseconds] -> Just (mix (read milliseconds))
    ["collect", milliseconds] -> Just (collect (read milliseconds))
    ["in-step", milliseconds] -> Just (inStep (read milliseconds))
    ["crowd", hundreds] -> Just (crowd (read hundreds))
    ["chatter", milliseconds] -> Just (Number 0 <$ void (join (spawn "chatter" (chatter (read milliseconds)))))
    -- One long window, on a thread that works when it is told to.
    ["open"] -> Just (forkIO (window "long" (obey 0) >>= putMVar answers . Object) >> order (Just 0))
    ["work", milliseconds] -> Just (order (Just (read milliseconds)))
    ["close"] -> Just (order Nothing)
    _ -> Nothing
