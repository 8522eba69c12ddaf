-- | The smallest program that has every routine that the scanner looks for.
module Main (main) where

import Debug.Trace (traceEventIO, traceMarkerIO)
import GHC.Conc (labelThread, myThreadId, setAllocationCounter)

main :: IO ()
main = do
  myThreadId >>= (`labelThread` "main")
  setAllocationCounter 0
  traceEventIO "event"
  traceMarkerIO "marker"
