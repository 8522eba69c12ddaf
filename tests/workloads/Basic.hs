-- | Markers on the main thread, one command at a time.
module Main (main) where

import Control.Concurrent (myThreadId, threadDelay)
import Control.Monad (replicateM_, when)
import Debug.Trace (traceEventIO, traceMarkerIO)
import GHC.Conc (labelThread)
import GHC.RTS.Flags (getTraceFlags, user)
import Workload

spinUs :: Int -> IO ()
spinUs duration = osThreadCpuNs >>= loop . (+ duration * 1000)
  where
    loop end = osThreadCpuNs >>= \now -> when (now < end) (loop end)

windows :: String -> Int -> IO () -> IO Json
windows tag count work = do
  replicateM_ count (traceEventIO ("START:" ++ tag) >> work >> traceEventIO ("END:" ++ tag))
  identify

identify :: IO Json
identify = (\me -> Object ["id" .= threadNumber me]) <$> myThreadId

-- | The TEXT of @event@, @marker@ and @label@ is a Haskell string literal.
command :: Command
command ["spin", tag, count, us] = Just (windows tag (read count) (spinUs (read us)))
command ["sleep", tag, count, us] = Just (windows tag (read count) (threadDelay (read us)))
command ("event" : text) = Just (traceEventIO (read (unwords text)) >> identify)
command ("marker" : text) = Just (traceMarkerIO (read (unwords text)) >> identify)
command ("label" : text) = Just (myThreadId >>= (`labelThread` read (unwords text)) >> identify)
command ["events-flag"] = Just (Number . fromEnum . user <$> getTraceFlags)
command _ = Nothing

main :: IO ()
main = workloadMain command
