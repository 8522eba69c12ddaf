-- | Spends much of its time in the runtime's stubs, and the rest in a function with a worker.
module Main where

import System.IO (BufferMode (LineBuffering), hSetBuffering, stdout)

-- | Each element is a partial application, which the runtime must unpack.
applyAll :: [Int -> Int] -> Int -> Int
applyAll [] total = total
applyAll (step : steps) total = let next = step total in next `seq` applyAll steps next
{-# NOINLINE applyAll #-}

larger :: Int -> Int -> Int
larger one other = if one > other then one else other
{-# NOINLINE larger #-}

partial :: (Int -> Int -> Int) -> [Int -> Int]
partial function = map function [1 .. 1000]
{-# NOINLINE partial #-}

rounds :: [Int -> Int] -> Int -> Int -> Int
rounds _ 0 total = total
rounds steps count total = rounds steps (count - 1) $! applyAll steps total
{-# NOINLINE rounds #-}

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  putStrLn "ready"
  getContents >>= mapM_ (\line -> print (rounds (partial larger) (read line) 0)) . lines
