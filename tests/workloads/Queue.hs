-- | A thread that is ready long before its window opens, as another keeps the only capability.
module Main (main) where

import Control.Concurrent
import Control.Exception (bracket_)
import Control.Monad (replicateM, unless, void)
import Debug.Trace (traceEventIO)
import GHC.Conc (ThreadStatus (ThreadBlocked), threadStatus)
import Workload

foreign import ccall unsafe "measure_spin" holdCapability :: Int -> IO Int

window :: String -> IO a -> IO a
window tag = bracket_ (traceEventIO ("START:" ++ tag)) (traceEventIO ("END:" ++ tag))

-- | Gives bounds of the time from the start of the queue to that of the window.
queueOnce :: String -> IO (Int, Int)
queueOnce since = do
  opened <- newEmptyMVar
  go <- newEmptyMVar
  let open = ((,) <$> wallNs <*> window since (wallNs <* window "inner" yield)) >>= putMVar opened
      rival = holdCapability 10000 >> takeMVar opened
      awaitBlock thread = do
        status <- holdCapability 2000 >> yield >> threadStatus thread
        unless (case status of ThreadBlocked _ -> True; _ -> False) (awaitBlock thread)
      timed begin next = do
        earliest <- wallNs
        latest <- begin >> wallNs
        (before, after) <- next
        pure (before - latest, after - earliest)
  case since of
    "birth" -> timed (forkIO open) rival
    "wake" -> do
      forkIO (window "earlier" yield >> yield >> takeMVar go >> open) >>= awaitBlock
      timed (putMVar go ()) rival
    _ -> do
      traceEventIO "START:earlier" >> forkIO (void (holdCapability 5000)) >> yield
      timed (traceEventIO "END:earlier") $
        forkIO (void (holdCapability 10000)) >> yield >> open >> takeMVar opened

command :: Command
command ["queue", since] = Just $ do
  (least, most) <- unzip <$> replicateM 5 (queueOnce since)
  pure (Object ["count" .= length least, "least_ns" .= sum least, "most_ns" .= sum most])
command _ = Nothing

main :: IO ()
main = workloadMain command
