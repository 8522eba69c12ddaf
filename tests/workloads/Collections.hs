-- | Asks for collections in each of the runtime's ways.
module Main (main) where

import Control.Concurrent (forkOn, killThread, newEmptyMVar, putMVar, takeMVar, threadDelay)
import Control.Monad (forever, replicateM, replicateM_, when)
import Measure
import System.Mem (performMinorGC)
import Workload

-- | Sleeps until the runtime has collected.
idle :: IO ()
idle = collections >>= go
  where
    go before = threadDelay 40000 >> collections >>= \now -> when (now == before) (go before)

-- | Some of these requests lose to those of the other capability, and collect nothing.
compete :: IO Fields
compete = do
  done <- newEmptyMVar
  rival <- forkOn 0 (forever (allocate 64))
  _ <- forkOn 1 (window "ask" (sum <$> replicateM 30 (performMinorGC >> work 2)) >>= putMVar done)
  takeMVar done <* killThread rival

counted :: IO Fields -> IO Json
counted action = do
  before <- collections
  own <- action
  after <- collections
  pure (Object (("collections" .= after - before) : own))

command :: Command
command ["count"] = Just (Number <$> collections)
command ["allocate"] = Just (counted (window "ask" (allocate 32768 >> pure 0)))
command ["idle"] = Just (counted (window "ask" (replicateM_ 4 idle >> pure 0)))
command ["compete"] = Just (counted compete)
command _ = Nothing

main :: IO ()
main = workloadMain command
