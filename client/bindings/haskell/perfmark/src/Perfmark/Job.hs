{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# OPTIONS_GHC -O #-}

-- | Handles that travel with jobs, and how they reach the primop that perfd probes.
module Perfmark.Job
  ( JobHandle (..)
  , offerJob
  , withJob
  ) where

import Control.Exception (bracket_)
import GHC.Exts
import GHC.IO (IO (..), unsafePerformIO)

-- | Stands for the windows that a thread had open, or worked for, at 'offerJob'. It needs no
-- freeing, and is the same number as in @perfmark.h@. @JobHandle 0@ stands for no window.
newtype JobHandle = JobHandle Word
  deriving (Eq, Ord, Show)

-- | A new handle, to be sent along with a job.
offerJob :: IO JobHandle
offerJob = do
  handle <- case handles of
    Counter cell -> IO $ \s0 -> case fetchAddIntArray# cell 0# 1# s0 of
      (# s1, number #) -> (# s1, JobHandle (W# (int2Word# number)) #)
  handle <$ send Offer handle

-- | Runs the action as work for the handle's windows, which ends however the action does. The
-- action keeps the caller's masking state. Jobs do not nest: an inner one ends the outer.
withJob :: JobHandle -> IO a -> IO a
withJob handle = bracket_ (send Begin handle) (send End handle)

data Counter = Counter (MutableByteArray# RealWorld)

handles :: Counter
handles = unsafePerformIO $ IO $ \s0 -> case newByteArray# 8# s0 of
  (# s1, cell #) -> (# writeIntArray# cell 0# 1# s1, Counter cell #)
{-# NOINLINE handles #-}

data Action = Offer | Begin | End
  deriving (Enum)

-- The numbers follow the text's NUL, so the eventlog and an older perfd see one constant marker.
send :: Action -> JobHandle -> IO ()
send action (JobHandle (W# handle)) = case fromEnum action of
  I# number -> IO $ \s0 -> case newPinnedByteArray# 32# s0 of
    (# s1, buffer #) ->
      let text = copyAddrToByteArray# "perfd-job\0handle"# buffer 0# 16# s1
          filled = writeIntArray# buffer 3# number (writeWordArray# buffer 2# handle text)
       in case unsafeFreezeByteArray# buffer filled of
            (# s2, array #) -> (# touch# array (traceMarker# (byteArrayContents# array) s2), () #)
{-# NOINLINE send #-}
