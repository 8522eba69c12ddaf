{-# LANGUAGE LambdaCase #-}

-- | Windows whose work is done by threads that they fork.
module Main (main) where

import Control.Concurrent
import Control.Monad (forM, join, replicateM, replicateM_, unless, when)
import Debug.Trace (traceEventIO)
import GHC.Conc (atomically, getAllocationCounter, labelThread, newTVarIO, readTVar, retry, writeTVar)
import Measure
import Workload

marked :: String -> IO a -> IO a
marked tag action = traceEventIO ("START " ++ tag) *> action <* traceEventIO ("END " ++ tag)

-- | The main thread is bound, so each of its turns would change the OS thread.
unbound :: String -> IO () -> IO ()
unbound tag = runInUnboundThread . marked tag

-- | The thread's own CPU time and allocation, as a pair.
piece :: Int -> IO (Int, Int)
piece milliseconds = do
  before <- getAllocationCounter
  cpu <- allocate 500 >> work milliseconds
  after <- getAllocationCounter
  pure (cpu, fromIntegral (before - after))

-- | Starts the action, and returns another that waits for it.
type Way = IO (Int, Int) -> IO (IO (Int, Int))

byMVar :: (IO () -> IO ThreadId) -> Way
byMVar fork action = do
  result <- newEmptyMVar
  takeMVar result <$ fork (action >>= putMVar result)

-- | As the async package does it.
bySTM :: Way
bySTM action = do
  result <- newTVarIO Nothing
  _ <- forkIO (action >>= atomically . writeTVar result . Just)
  pure (atomically (readTVar result >>= maybe retry pure))

ways :: [(String, Way)]
ways =
  [ ("forkIO", byMVar forkIO)
  , ("forkOn", byMVar (forkOn 1))
  , ("forkOS", byMVar forkOS)
  , ("async", bySTM)
  , ("carried", bySTM . marked "carried")
  , ("nested", bySTM . join . bySTM)
  ]

-- | Two windows of each way, with three children in each.
fanOut :: Int -> IO Json
fanOut milliseconds = fmap Object . forM ways $ \(tag, way) -> do
  costs <- fmap concat . forM [1, 2 :: Int] . const . marked tag $
    replicateM 3 (way (piece milliseconds)) >>= sequence
  pure (tag, Object ["cpu_ns" .= sum (map fst costs), "alloc_bytes" .= sum (map snd costs)])

-- | One child works in a window of its own. The other sleeps until the window has closed.
family :: IO Json
family = do
  closed <- newEmptyMVar
  (late, (cpu, _)) <- marked "request" $ do
    late <- byMVar forkIO (label "late" >> takeMVar closed >> piece 100)
    busy <- bySTM (label "busy" >> marked "query" (piece 100))
    (,) late <$> busy
  _ <- putMVar closed () >> late
  pure (Number cpu)
  where
    label name = myThreadId >>= (`labelThread` name)

chain :: Int -> IO ()
chain depth = when (depth > 0) $ do
  done <- newEmptyMVar
  _ <- forkIO (chain (depth - 1) >> putMVar done ())
  takeMVar done

-- | It rests now and then, so that a busy machine leaves perfd time to read.
crowd :: Int -> IO ()
crowd count = unless (count <= 0) $ replicateM_ 500 (chain 1) >> threadDelay 500 >> crowd (count - 500)

main :: IO ()
main = workloadMain $ \case
  ["fan-out", milliseconds] -> Just (fanOut (read milliseconds))
  ["family"] -> Just family
  ["chain", depth] -> Just (Number 0 <$ unbound "chain" (chain (read depth)))
  ["crowd", count] -> Just (Number 0 <$ unbound "crowd" (crowd (read count)))
  _ -> Nothing
