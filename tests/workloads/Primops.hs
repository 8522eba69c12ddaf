-- | Uses every primop that perfd probes, and then waits for the end of its input.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar)
import Control.Monad (void)
import Debug.Trace (traceEventIO, traceMarkerIO)
import GHC.Conc (labelThread, setAllocationCounter)
import System.IO (hFlush, isEOF, stdout)

main :: IO ()
main = do
  done <- newEmptyMVar
  child <- forkIO (traceEventIO "event" >> traceMarkerIO "marker" >> putMVar done ())
  labelThread child "child"
  setAllocationCounter 0
  takeMVar done
  putStrLn "ready"
  hFlush stdout
  void isEOF
