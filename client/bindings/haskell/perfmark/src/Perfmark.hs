{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
-- The promise not to allocate must hold in unoptimised builds of the package too.
{-# OPTIONS_GHC -O #-}

-- | Windows for @perfctl windows@ to measure.
--
-- > {-# LANGUAGE OverloadedStrings #-}
-- > handle request = withWindow "request" $ do ...
--
-- The markers need no compiler or runtime flags. With @+RTS -l@ they are in the eventlog too.
module Perfmark
  ( -- * Windows
    withWindow
  , withWindowForced

    -- * Tags
  , Tag
  , stringTag
  , bytesTag
  , literalTag
  , tagName

    -- * Forked threads
  , forkInWindow
  , carryWindow

    -- * Jobs for threads that exist already
  , JobHandle (..)
  , offerJob
  , withJob

    -- * Single markers
  , startWindow
  , endWindow
  , mark
  ) where

import Control.Concurrent (ThreadId, forkIO, myThreadId)
import Control.DeepSeq (NFData, force)
import Control.Exception (SomeException, evaluate)
import Control.Monad (unless)
import Data.Version (versionBranch)
import GHC.Conc (labelThread)
import GHC.Exts
import GHC.IO (IO (..), unIO)
import Perfmark.Job
import Perfmark.Tag
import System.Info (compilerVersion)

-- | Runs the action in a window, which closes however the action ends, by an asynchronous
-- exception too. The action keeps the caller's masking state, and its exceptions pass unchanged.
--
-- Nothing is allocated inside the window. Before it opens, nothing is either if the tag is a
-- constant, the caller is compiled with @-O@, and the action captures no local variable.
withWindow :: Tag -> IO a -> IO a
withWindow tag action = IO $ \s0 -> case seq# tag s0 of
  (# s1, _ #) -> case getMaskingState# s1 of
    (# s2, 0# #) -> maskAsyncExceptions# (unIO (enclose tag unmasked abandon)) s2
    (# s2, _ #) -> unIO (enclose tag action abandon) s2
  where
    unmasked = IO (unmaskAsyncExceptions# (unIO action))
    -- Unlike throwIO, the primop leaves the exception's backtrace and annotations alone.
    abandon problem = unIO (endWindow tag >> IO (raiseIO# problem))
{-# INLINE withWindow #-}

-- Runs masked. Out of line, so that its arguments are built before the window opens.
enclose :: Tag -> IO a -> (SomeException -> State# RealWorld -> (# State# RealWorld, a #)) -> IO a
enclose tag body handler = do
  startWindow tag
  result <- IO (catch# (unIO body) handler)
  endWindow tag
  pure result
{-# NOINLINE enclose #-}

-- | 'withWindow' that evaluates the result fully before the window closes, so that the window
-- pays for the work that it set up lazily.
withWindowForced :: NFData a => Tag -> IO a -> IO a
withWindowForced tag action = withWindow tag (action >>= evaluate . force)
{-# INLINE withWindowForced #-}

-- | 'forkIO' whose thread runs under 'carryWindow'. A plain 'forkIO' is billed to the window too.
forkInWindow :: Tag -> IO () -> IO ThreadId
forkInWindow tag = forkIO . carryWindow tag

-- | Wraps the body of a new thread, for any way of forking: @async (carryWindow tag work)@. A
-- thread works for its parent's windows without this. While the parent's window of that tag is
-- open, the body is part of it and adds nothing to the count; what outlives it is a window of its
-- own. The thread takes the tag as its label.
--
-- GHC 9.2 and 9.4 get no label, because their runtimes keep it after the thread has ended.
carryWindow :: Tag -> IO a -> IO a
carryWindow tag action = do
  unless labelsLeak $ myThreadId >>= (`labelThread` tagName tag)
  withWindow tag action
  where
    labelsLeak = versionBranch compilerVersion `elem` [[9, 2], [9, 4]]
