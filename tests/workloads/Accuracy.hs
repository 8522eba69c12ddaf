-- | Windows on threads that the runtime preempts, blocks, moves and nests.
module Main (main) where

import Control.Concurrent
import Control.Exception (ErrorCall (..), throwIO, try)
import Control.Monad (forM, unless, (<$!>))
import Data.IORef
import Data.List (group)
import Debug.Trace (traceEventIO)
import Foreign (ForeignPtr, Word8, mallocForeignPtrBytes, touchForeignPtr)
import GHC.Conc (getAllocationCounter, setAllocationCounter)
import Measure
import Workload

-- | Three threads with work 1:2:4. None yields, so @turns@ counts only preemptions and parallel
-- progress: the times that another thread finished a step between two of this one's.
interleave :: Int -> IO Json
interleave unit = do
  latest <- newIORef 0
  together [("work-" ++ show share, worker latest share) | share <- [1, 2, 4]]
  where
    worker latest share = do
      turns <- newIORef 0
      before <- collections
      fields <- window "work" $ do
        large <- mallocForeignPtrBytes (share * 100000) :: IO (ForeignPtr Word8)
        touchForeignPtr large
        fmap sum . forM [1 .. unit * share `div` 2] . const $ do
          previous <- readIORef latest <* writeIORef latest share
          unless (previous == share) (modifyIORef' turns (+ 1))
          work 2
      after <- collections
      count <- readIORef turns
      _ <- work 10 -- must not be billed to the window
      pure (("turns" .= count) : ("collections" .= after - before) : fields)

-- | Two threads hand a turn back and forth, so that each is blocked while the other works.
block :: IO Json
block = do
  first <- newMVar ()
  second <- newEmptyMVar
  let player mine theirs milliseconds = window "block" . fmap sum . forM [1 .. 5 :: Int] . const $
        takeMVar mine *> work milliseconds <* putMVar theirs ()
  together [("short", player first second 10), ("long", player second first 25)]

-- | In each round a new thread takes the mover's OS thread into a safe call, and keeps it. Needs
-- -threaded.
migrate :: IO Json
migrate = together [("mover", mover)]
  where
    mover = do
      visited <- newIORef []
      fields <- window "migrate" . fmap sum . forM [1 .. 15 :: Int] . const $ do
        osThread >>= \thread -> modifyIORef' visited (thread :)
        _ <- forkIO (safeSleep 600000000)
        yield >> work 10
      moves <- subtract 1 . length . group <$> readIORef visited
      pure (("moves" .= moves) : fields)

-- | One thread spins and sleeps in safe calls, while another works.
foreignCalls :: IO Json
foreignCalls =
  together
    [ ("caller", window "foreign" (sum <$> sequence [work 20, safeSpin 60000, nap, work 20]))
    , ("bystander", window "foreign" (work 100))
    ]
  where
    nap = 0 <$ safeSleep 50000

-- | A callback is a Haskell thread of its own, on the caller's OS thread.
callback :: IO Json
callback = do
  inner <- newIORef []
  outer <- window "caller" $
    (+) <$> spinAround 30000 (window "callback" (work 80) >>= writeIORef inner) <*> work 20
  fields <- readIORef inner
  pure (Object [("caller", Object outer), ("callback", Object fields)])

-- | Sets the allocation counter in mid-window, and adds up what came before and after.
recount :: Int -> IO Json
recount value = do
  traceEventIO "START:recount"
  first <- counted (allocate 300)
  setAllocationCounter (fromIntegral value)
  second <- counted (allocate 500)
  traceEventIO "END:recount"
  pure (Object ["alloc_bytes" .= first + second])
  where
    counted action = do
      before <- getAllocationCounter
      () <- action
      fromIntegral . (before -) <$!> getAllocationCounter

-- | An exception skips an END. The thread then has a whole window of the same tag, and ends.
skipEnd :: IO Json
skipEnd = together [("thrower", thrower), ("bystander", window "risky" (work 150))]
  where
    thrower = do
      outer <- window "outer" $ do
        cpu <- newIORef 0
        Left (ErrorCall _) <- try . window "risky" $
          work 120 >>= writeIORef cpu >> throwIO (ErrorCall "skips the END")
        readIORef cpu
      again <- window "risky" (work 80)
      pure [("outer", Object outer), ("risky", Object again)]

-- | Two numbered instances open here, and close on other threads in the order of their opening.
cross :: IO Json
cross = do
  let instances = ["1 job", "2 job"]
  outsideStart <- wallNs
  mapM_ (traceEventIO . ("START " ++)) instances
  insideStart <- wallNs
  threadDelay 30000
  insideEnd <- wallNs
  _ <- together [("closer", [] <$ traceEventIO ("STOP " ++ name)) | name <- instances]
  outsideEnd <- wallNs
  pure . Object $
    ["wall_inside_ns" .= insideEnd - insideStart, "wall_outside_ns" .= outsideEnd - outsideStart]

command :: Command
command ["interleave", unit] = Just (interleave (read unit))
command ["block"] = Just block
command ["migrate"] = Just migrate
command ["foreign"] = Just foreignCalls
command ["callback"] = Just callback
command ["recount", value] = Just (recount $! read value)
command ["skip-end"] = Just skipEnd
command ["cross"] = Just cross
command _ = Nothing

-- | The first allocation maps the nursery, so that no window pays for its page faults.
main :: IO ()
main = allocate 8192 >> workloadMain command
