{-# LANGUAGE LambdaCase #-}

-- | Threads that block and stay so. Each waits under a function that is named for its cause.
module Main (main, lockBoth, awaitGate, awaitFlag, awaitTimer, awaitTick, awaitNothing) where

import Control.Concurrent
import Control.Exception (finally)
import Control.Monad
import Debug.Trace (traceEventIO)
import Foreign.StablePtr (newStablePtr)
import GHC.Conc
import Workload

-- | Keeps the caller's frame on the stack.
done :: IO ()
done = void wallNs
{-# NOINLINE done #-}

lockBoth :: MVar () -> MVar () -> IO ()
lockBoth _ second = takeMVar second >> done >> done
{-# NOINLINE lockBoth #-}

awaitGate, awaitNothing :: MVar () -> IO ()
awaitGate gate = readMVar gate >> done >> done
awaitNothing never = takeMVar never >> done >> done >> done
{-# NOINLINE awaitGate #-}
{-# NOINLINE awaitNothing #-}

awaitFlag :: TVar Bool -> IO ()
awaitFlag flag = atomically (readTVar flag >>= \set -> unless set retry) >> done >> done
{-# NOINLINE awaitFlag #-}

awaitTimer, awaitTick :: IO ()
awaitTimer = threadDelay 600000000 >> done >> done
awaitTick = threadDelay 3000 >> done >> done
{-# NOINLINE awaitTimer #-}
{-# NOINLINE awaitTick #-}

untilBlocked :: ThreadId -> IO ()
untilBlocked thread =
  threadStatus thread >>= \case
    ThreadBlocked _ -> pure ()
    _ -> yield >> untilBlocked thread

-- | Returns once it has blocked. The runtime never finds it to be deadlocked.
stall :: String -> IO () -> IO ThreadId
stall label action = do
  thread <- forkIO (myThreadId >>= (`labelThread` label) >> action)
  _ <- newStablePtr thread
  thread <$ untilBlocked thread

inWindow :: String -> IO a -> IO a
inWindow tag action = traceEventIO ("START:" ++ tag) *> action <* traceEventIO ("END:" ++ tag)

main :: IO ()
main = do
  [left, right] <- replicateM 2 (newMVar ())
  [gate, never, leaked, parted] <- replicateM 4 newEmptyMVar
  [woke, died] <- replicateM 2 newEmptyMVar
  victim <- newEmptyMVar
  flag <- newTVarIO False
  let request label tag first second =
        takeMVar first >> pure (stall label (inWindow tag (lockBoth first second)))
      start = do
        one <- request "one" "GET /a" left right
        other <- request "other" "GET /b" right left
        threads <-
          sequence
            [ one
            , other
            , stall "halfway" (awaitGate gate >> wallNs >>= putMVar woke >> awaitTimer)
            , stall "victim" (awaitGate never `finally` (wallNs >>= putMVar died))
            , stall "flag" (awaitFlag flag)
            , stall "timer" awaitTimer
            , stall "ticking" (forever awaitTick)
            ]
        putMVar victim (threads !! 3)
        _ <- stall "parent" (inWindow "parted" (stall "orphan" (awaitGate never) >> readMVar parted))
        let names = ["one", "other", "halfway", "victim", "flag", "timer", "ticking"]
        pure (Object (zipWith (.=) names (map threadNumber threads)))
  workloadMain $ \case
    ["stall"] -> Just start
    ["wake"] -> Just (putMVar gate () >> Number <$> takeMVar woke)
    ["kill"] -> Just (takeMVar victim >>= killThread >> Number <$> takeMVar died)
    ["part"] -> Just (putMVar parted () >> Number <$> wallNs)
    ["leak", count] -> Just $ do
      threads <- replicateM (read count) (forkIO (awaitNothing leaked))
      Number 0 <$ mapM_ untilBlocked threads
    _ -> Nothing
