-- | Sends no marker, and waits for the end of its input.
module Main (main) where

import Control.Monad (void)
import System.IO (hFlush, isEOF, stdout)

main :: IO ()
main = putStrLn "ready" >> hFlush stdout >> void isEOF
