-- | Spends its time in functions that are not exported, and so have no symbol in a plain build.
module Main (main) where

import Data.Bits (shiftR, xor)
import System.IO (BufferMode (LineBuffering), hSetBuffering, stdout)

churn' :: Int -> Int -> Int
churn' 0 total = total
churn' rounds total = churn' (rounds - 1) ((total `xor` (total `shiftR` 7)) * 31 + rounds)
{-# NOINLINE churn' #-}

(<+>) :: Int -> Int -> Int
rounds <+> seed = churn' rounds seed `xor` 5
{-# NOINLINE (<+>) #-}

-- | Its thunk is local code, which lies between the symbols of other functions.
deferred :: Int -> Maybe Int
deferred rounds = Just ((rounds <+> 3) * 7)
{-# NOINLINE deferred #-}

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  putStrLn "ready"
  getContents >>= mapM_ (mapM_ print . deferred . read) . lines
