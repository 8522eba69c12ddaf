-- | Threads that send no marker.
module Main (main) where

import Measure
import System.Mem (performMinorGC)
import Workload

-- | @collect@ leaves the nursery empty, so that no collection falls just after its count.
command :: Command
command ("work" : durations) = Just . together $
  [("worker-" ++ ms, measured (pure ()) (pure ()) (work (read ms))) | ms <- durations]
command ["collect"] = Just (performMinorGC >> Number <$> collections)
command _ = Nothing

main :: IO ()
main = allocate 8192 >> workloadMain command
