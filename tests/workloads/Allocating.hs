{-# LANGUAGE BangPatterns, LambdaCase, MagicHash, UnboxedTuples #-}

-- | Two functions that allocate 3 to 1. The one that allocates less takes most of the time.
module Main (main, heavy, light) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Debug.Trace (traceEventIO)
import GHC.Conc (getAllocationCounter, labelThread)
import GHC.Exts
import GHC.IO (IO (..))
import GHC.Stats
import System.Mem (performMinorGC)
import Workload

data Kind = Small | Large | Pinned | LargePinned deriving (Read)

data Cell = Cell !Int !Int !Int

-- | About so many bytes, in objects of that kind.
fill :: IORef Cell -> Kind -> Int -> IO ()
fill cell kind bytes = case kind of
  Small -> times 32 (\left -> writeIORef cell $! Cell left left left)
  Large -> times 20000 (\_ -> array newByteArray# 19984#)
  Pinned -> times 1000 (\_ -> array newPinnedByteArray# 984#)
  LargePinned -> times 20000 (\_ -> array newPinnedByteArray# 19984#)
  where
    times :: Int -> (Int -> IO ()) -> IO ()
    times size make = let go left = when (left > 0) (make left >> go (left - size)) in go bytes
    {-# INLINE times #-}
    array :: (Int# -> State# RealWorld -> (# State# RealWorld, MutableByteArray# RealWorld #)) -> Int# -> IO ()
    array new size = IO (\s -> case new size s of (# s', _ #) -> (# s', () #))
    {-# INLINE array #-}
{-# INLINE fill #-}

heavy, light :: IORef Cell -> Kind -> Int -> IO ()
heavy cell kind bytes = fill cell kind (3 * bytes) >> (writeIORef cell $! Cell bytes 0 0)
{-# NOINLINE heavy #-}
light cell kind bytes = fill cell kind bytes >> (writeIORef cell $! Cell (spin 1 bytes) 0 0)
{-# NOINLINE light #-}

-- | Takes time, and no heap.
spin :: Int -> Int -> Int
spin !state left = if left <= 0 then state else spin (state * state + left) (left - 2)

-- | Runs each job on a capability of its own, if there are enough. Gives what the runtime counted.
counted :: [(String, IORef Cell -> IO ())] -> IO Json
counted jobs = do
  before <- total
  ends <- forM (zip [0 ..] jobs) $ \(capability, (label, job)) -> do
    end <- newEmptyMVar
    _ <- forkOn capability $ do
      myThreadId >>= (`labelThread` label)
      newIORef (Cell 0 0 0) >>= job
      getAllocationCounter >>= putMVar end . (label .=) . negate . fromIntegral
    pure end
  threads <- mapM takeMVar ends
  after <- total
  pure (Object (("bytes" .= after - before) : threads))
  where
    total = performMinorGC >> fromIntegral . allocated_bytes <$> getRTSStats

-- | A command names the kinds of the two functions, the MB in all, and the bytes of a light turn.
main :: IO ()
main = workloadMain $ \case
  [mode, first, second, megabytes, size] ->
    let (!one, !other, !bytes) = (read first, read second, read size)
        turns job cell = replicateM_ (read megabytes * 250000 `div` bytes) (job cell)
        three cell = heavy cell one bytes
        single cell = light cell other bytes
        both cell = three cell >> single cell
        marked cell = do
          traceEventIO "START heavy" >> three cell >> traceEventIO "END heavy"
          single cell
     in counted <$> case mode of
          "turns" -> Just [("both", turns both)]
          "twins" -> Just [("one", turns both), ("other", turns both)]
          "apart" -> Just [("heavy", turns three), ("light", turns single)]
          "windows" -> Just [("both", turns marked)]
          _ -> Nothing
  _ -> Nothing
