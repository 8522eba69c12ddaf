-- | Spawns a program that has no markers, with a window around each spawn.
module Main (main) where

import Control.Monad (replicateM)
import Debug.Trace (traceEventIO)
import System.Process (callProcess)
import Workload

spawn :: IO Int
spawn = do
  before <- wallNs
  traceEventIO "START:spawn"
  callProcess "/bin/true" []
  traceEventIO "END:spawn"
  subtract before <$> wallNs

command :: Command
command ["spawn", count] = Just $ do
  times <- replicateM (read count) spawn
  pure (Object ["mean_ns" .= sum times `div` length times, "max_ns" .= maximum times])
command _ = Nothing

main :: IO ()
main = workloadMain command
