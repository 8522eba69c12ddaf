-- | Sends empty windows as fast as it can, and answers with the CPU time that they took.
module Main (main) where

import Control.Monad (replicateM_)
import Debug.Trace (traceEventIO)
import Workload

command :: Command
command ["windows", count] = Just $ do
  before <- processCpuNs
  replicateM_ (read count) (traceEventIO "START:window" >> traceEventIO "END:window")
  Number . subtract before <$> processCpuNs
command _ = Nothing

main :: IO ()
main = workloadMain command
