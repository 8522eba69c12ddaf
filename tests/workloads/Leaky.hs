{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE ExistentialQuantification #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Fills its heap with known things. Each command answers with the runtime's figures of the last
-- collection, which are all 0 without @+RTS -T@.
module Main (main, Session (..), Request (..), Parcel (..), Account (..), Fact (..),
             Order (..), catalogue) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM, forM_, forever, replicateM, replicateM_, void, when)
import Data.IORef
import qualified Data.Map.Strict as Map
import Foreign (fillBytes, mallocBytes, newStablePtr)
import GHC.Arr (listArray)
import GHC.Conc (atomically, labelThread, newTVarIO, readTVar, writeTVar)
import GHC.Exts
import GHC.IO (IO (..), unsafePerformIO)
import GHC.Stats
import System.Mem (performMajorGC, performMinorGC)
import Workload

-- Each takes 32 bytes, or 48 with -prof.
data Session = Session !Int !Int !Int
data Request = Request !Int !Int !Int
data Parcel = Parcel !Int !Int !Int
data Account = Account !Int !Int !Int
data Fact = Fact !Int !Int !Int
data Order = Order !Int !Int !Int

data Bytes = Bytes (MutableByteArray# RealWorld)
data Slots = Slots (MutableArray# RealWorld ())
data Region = Region Compact#
data Kept = forall a. Kept a

sessions :: IORef (Map.Map Int Session)
sessions = unsafePerformIO (newIORef Map.empty)
{-# NOINLINE sessions #-}

total :: IORef Int
total = unsafePerformIO (newIORef 0)
{-# NOINLINE total #-}

kept :: IORef [Kept]
kept = unsafePerformIO (newIORef [])
{-# NOINLINE kept #-}

workers :: IORef [ThreadId]
workers = unsafePerformIO (newIORef [])
{-# NOINLINE workers #-}

catalogue :: [Order]
catalogue = unsafePerformIO (orders 5000)
{-# NOINLINE catalogue #-}

-- | Nothing refers to it once its length is known.
forgotten :: [Order]
forgotten = unsafePerformIO (orders 6000)
{-# NOINLINE forgotten #-}

keep :: a -> IO ()
keep value = atomicModifyIORef' kept (\others -> (Kept value : others, ()))

background :: String -> IO () -> IO ()
background label action = do
  thread <- forkIO action
  labelThread thread label
  modifyIORef' workers (thread :)

-- | A list with nothing left to evaluate.
several :: Int -> (Int -> a) -> IO [a]
several count make = go count []
  where
    go 0 done = pure done
    go n done = let !item = make n in go (n - 1) (item : done)
{-# NOINLINE several #-}

orders :: Int -> IO [Order]
orders count = several count (\n -> Order n n n)

-- | Its arguments are of both sorts, so only a bitmap tells which one is a pointer.
price :: Int# -> [Order] -> Int# -> Int -> Int
price a items b c = I# (a +# b) + c + length items
{-# NOINLINE price #-}

applied :: (Int# -> [Order] -> a) -> [Order] -> IO a
applied function items = evaluate (function 3# items)
{-# NOINLINE applied #-}

addSessions :: Int -> IO ()
addSessions count = replicateM_ count $ modifyIORef' sessions $ \old ->
  let key = Map.size old in Map.insert key (Session key key key) old
{-# NOINLINE addSessions #-}

-- | The classic leak: each call leaves a thunk that holds the one before.
countLazily :: Int -> IO ()
countLazily n = modifyIORef total (\old -> old * 3 + n)
{-# NOINLINE countLazily #-}

adder :: Int -> IO (Int -> Int)
adder !n = pure (\x -> x * n + 1)
{-# NOINLINE adder #-}

-- | Replaces sessions at scattered keys, so that their number stays the same.
churn :: Int -> IO ()
churn step = do
  modifyIORef' sessions $ \old ->
    Map.adjust (const (Session step step step)) (step * 7919 `mod` max 1 (Map.size old)) old
  churn (step + 1)

descend :: Int -> IO () -> IO Int
descend 0 bottom = 0 <$ bottom
descend n bottom = descend (n - 1) bottom >>= \below -> pure $! below * 3 + n
{-# NOINLINE descend #-}

-- | Runs a thread up to the wait that it is given, which never ends.
parked :: String -> (IO () -> IO ()) -> IO ()
parked label action = do
  arrived <- newEmptyMVar
  never <- newEmptyMVar
  keep never
  background label (action (putMVar arrived () >> takeMVar never))
  takeMVar arrived

newBytes :: (Int# -> State# RealWorld -> (# State# RealWorld, MutableByteArray# RealWorld #))
         -> Int -> IO Bytes
newBytes allocate (I# size) = IO $ \s -> case allocate size s of
  (# s1, array #) -> (# setByteArray# array 0# size 0x53# s1, Bytes array #)

newSlots :: Int -> IO Slots
newSlots (I# size) = IO $ \s -> case newArray# size () s of (# s1, array #) -> (# s1, Slots array #)

compacted :: a -> IO (Region, a)
compacted value = IO $ \s -> case compactNew# 32768## s of
  (# s1, region #) -> case compactAdd# region value s1 of
    (# s2, copy #) -> (# s2, (Region region, copy) #)

act :: String -> [Int] -> Maybe (IO ())
-- A map in a top-level IORef.
act "sessions" [count] = Just (addSessions count)
-- A chain of thunks in another; and its evaluation.
act "thunks" [count] = Just (mapM_ countLazily [1 .. count])
act "force" [] = Just (readIORef total >>= void . evaluate)
-- Lists: on the stack of the thread "holder", in an MVar, in a TVar, in a compact region.
act "requests" [count] = Just $ parked "holder" $ \wait -> do
  requests <- several count (\n -> Request n n n)
  wait
  print (sum [n | Request n _ _ <- requests])
act "parcels" [count] = Just (several count (\n -> Parcel n n n) >>= newMVar >>= keep)
act "accounts" [count] = Just $ do
  variable <- newTVarIO []
  accounts <- several count (\n -> Account n n n)
  atomically (readTVar variable >> writeTVar variable accounts)
  keep variable
act "compact" [count] = Just (several count (\n -> Fact n n n) >>= compacted >>= keep)
-- Orders: in a constant, behind a stable pointer, in a partial application, in a large array, and
-- on the stack of the thread "busy", which runs until "stop".
act "constant" [] = Just (void (evaluate catalogue))
act "forget" [] = Just (void (evaluate (length forgotten)))
act "stable" [count] = Just (orders count >>= newIORef >>= void . newStablePtr)
act "partial" [count] = Just (orders count >>= applied price >>= keep)
act "shelved" [count] = Just (orders count >>= evaluate . listArray (1, count) >>= keep)
act "busy" [count] = Just $ do
  arrived <- newEmptyMVar
  background "busy" $ do
    items <- orders count
    putMVar arrived ()
    mapM_ (evaluate . length . show) [1 .. maxBound - count]
    print (length items)
  takeMVar arrived
act "functions" [count] = Just (forM [1 .. count] adder >>= keep)
act "arrays" [count, slots] = Just (replicateM count (newSlots slots) >>= keep)
act "bytes" [count, size] = Just (replicateM count (newBytes newByteArray# size) >>= keep)
act "pinned" [count, size] = Just (replicateM count (newBytes newPinnedByteArray# size) >>= keep)
act "stack" [depth] = Just (parked "deep" (void . descend depth))
act "malloc" [size] = Just (mallocBytes size >>= \block -> fillBytes block 1 size)
act "drop" [] = Just (writeIORef sessions Map.empty >> writeIORef total 0 >> writeIORef kept [])
-- In the background, until "stop". The first two add that many every 10 ms.
act "grow" [count] = Just (background "grower" (forever (addSessions count >> threadDelay 10000)))
act "grow-thunks" [count] = Just $ background "counter" $ forever $
  forM_ [1 .. count] countLazily >> threadDelay 10000
act "churn" [] = Just (background "churner" (churn 0))
act "collect" [pauseUs] = Just $ background "collector" $ forever $
  performMajorGC >> when (pauseUs > 0) (threadDelay pauseUs)
act "stop" [] = Just (readIORef workers >>= mapM_ killThread >> writeIORef workers [])
act "gc" [] = Just performMajorGC
act "minor" [] = Just (replicateM_ 3 performMinorGC)
act "stats" [] = Just (pure ())
act _ _ = Nothing

figures :: IO Json
figures = do
  enabled <- getRTSStatsEnabled
  values <- if enabled then pick <$> getRTSStats else pure (repeat 0)
  pure (Object (zipWith (.=) ["live_bytes", "large_bytes", "compact_bytes", "major_gcs"] values))
  where
    pick stats = map (fromIntegral . ($ gc stats))
      [gcdetails_live_bytes, gcdetails_large_objects_bytes, gcdetails_compact_bytes]
      ++ [fromIntegral (major_gcs stats)]

command :: Command
command (name : numbers) = (>> figures) <$> act name (map read numbers)
command [] = Nothing

main :: IO ()
main = workloadMain command
