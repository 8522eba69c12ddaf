{-# LANGUAGE OverloadedStrings #-}

-- | The service of docs/investigation.md, in which one request in a hundred is slow. It prints its
-- port. It exports all, since a plain build has symbols only for what is exported.
module Main where

import Control.Exception (bracket_, evaluate)
import Control.Monad (when)
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef (IORef, atomicModifyIORef', newIORef, readIORef, writeIORef)
import Data.List (foldl')
import qualified Data.Set as Set
import Debug.Trace (traceEventIO)
import Network.HTTP.Types (status200)
import Network.Wai (Application, responseLBS)
import Network.Wai.Handler.Warp (defaultSettings, openFreePort, runSettingsSocket)
import System.IO (hFlush, stdout)

window :: String -> IO a -> IO a
window tag = bracket_ (traceEventIO ("START:" ++ tag)) (traceEventIO ("END:" ++ tag))

scramble :: Int -> Int
scramble value = value * 48271 `mod` 2147483647

price :: Int -> Int -> Int
price products basket = foldl' (\total n -> scramble (total + n)) products [basket .. basket + 40000]
{-# NOINLINE price #-}

isListed :: Int -> [Int] -> Bool
isListed _ [] = False
isListed item (other : rest) = item == other || isListed item rest
{-# NOINLINE isListed #-}

distinctByList, distinctBySet :: [Int] -> Int
distinctByList = length . foldl' (\seen item -> if isListed item seen then seen else item : seen) []
{-# NOINLINE distinctByList #-}
distinctBySet = Set.size . Set.fromList

countProducts :: Int -> Int
countProducts day = distinctByList (take 5000 (iterate scramble (day + 1)))
{-# NOINLINE countProducts #-}

shop :: IORef Int -> IORef Int -> Application
shop requests catalogue _ respond = window "checkout" $ do
  number <- atomicModifyIORef' requests (\count -> (count + 1, count))
  when (number `mod` 100 == 0) . window "catalogue" $
    writeIORef catalogue $! countProducts number
  products <- readIORef catalogue
  total <- window "price" (evaluate (price products number))
  respond (responseLBS status200 [] (Lazy.pack (show total)))

main :: IO ()
main = do
  application <- shop <$> newIORef 0 <*> newIORef 0
  (port, socket) <- openFreePort
  print port >> hFlush stdout
  runSettingsSocket defaultSettings socket application
