-- | Stops its threads in every way that the scheduler knows, and uses every probed primop.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate, mask_)
import Control.Monad (forM_, void, when)
import Debug.Trace (traceEventIO, traceMarkerIO)
import GHC.Conc

-- | Needs heap and stack.
work :: Int -> IO ()
work n = void (evaluate (length (show (factorial (toInteger n)))))
  where
    factorial :: Integer -> Integer
    factorial k = if k == 0 then 1 else k * factorial (k - 1)

oneRound :: TVar Int -> Int -> IO ()
oneRound finished n = do
  (started, go, full) <- (,,) <$> newEmptyMVar <*> newEmptyMVar <*> newMVar ()
  child <- forkOn 1 $ do
    mask_ $ do
      putMVar started ()
      yield
      work (2000 + n)
      atomically (writeTVar finished n)
    threadDelay 60000000
  labelThread child "child"
  readMVar started
  killThread child
  atomically (readTVar finished >>= \done -> when (done < n) retry)
  _ <- forkIO (takeMVar full >> yield >> putMVar go ())
  putMVar full ()
  takeMVar go
  setAllocationCounter 0
  traceEventIO "event"
  traceMarkerIO "marker"

main :: IO ()
main = newTVarIO 0 >>= forM_ [1 .. 100] . oneRound
