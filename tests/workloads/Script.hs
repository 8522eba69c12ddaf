-- | For runghc and GHCi. Each window does its work in bytecode, across collections, and the script
-- prints what the runtime says that the windows allocated.
module Main (main) where

import Control.Exception (evaluate)
import Control.Monad (forM)
import Debug.Trace (traceEventIO)
import GHC.Conc (getAllocationCounter)

count :: Int -> Int -> Int
count 0 total = total
count n total = total `seq` count (n - 1) (total + n)

main :: IO ()
main = do
  bytes <- forM [1 .. 5] $ \start -> do
    traceEventIO "START:job"
    before <- getAllocationCounter
    _ <- evaluate (count 2000 start)
    after <- getAllocationCounter
    traceEventIO "END:job"
    pure (before - after)
  print (sum bytes)
