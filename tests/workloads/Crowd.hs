-- | Very many threads that are alive at once.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, readMVar, takeMVar)
import Control.Monad (replicateM)
import Debug.Trace (traceEventIO)
import Workload

-- | Each has one window, and none ends before all have had theirs.
crowd :: Int -> IO Json
crowd count = do
  gate <- newEmptyMVar
  ends <- replicateM count $ do
    done <- newEmptyMVar
    _ <- forkIO $ do
      traceEventIO "START:w" >> traceEventIO "END:w"
      putMVar done () >> readMVar gate >> putMVar done ()
    done <$ takeMVar done
  putMVar gate ()
  Object [] <$ mapM_ takeMVar ends

command :: Command
command ["crowd", count] = Just (crowd (read count))
command _ = Nothing

main :: IO ()
main = workloadMain command
