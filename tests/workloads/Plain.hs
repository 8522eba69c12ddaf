-- | Uses no primop that perfd probes, so the linker may drop them.
module Main (main) where

main :: IO ()
main = interact id
