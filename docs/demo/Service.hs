{-# LANGUAGE OverloadedStrings #-}

-- | A web service with three routes, which spend their time in different ways. It prints its
-- port. All that perfctl needs from it is in 'window'.
module Main (main) where

import Control.Concurrent (myThreadId, threadDelay)
import Control.Exception (bracket_, evaluate)
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef (IORef, atomicModifyIORef', newIORef)
import Data.List (foldl', sort)
import Debug.Trace (traceEventIO)
import GHC.Conc (labelThread)
import Network.HTTP.Types (status200, status404)
import Network.Wai (Application, pathInfo, responseLBS)
import Network.Wai.Handler.Warp (defaultSettings, openFreePort, runSettingsSocket)
import System.IO (hFlush, stdout)

window :: String -> IO a -> IO a
window tag = bracket_ (traceEventIO ("START:" ++ tag)) (traceEventIO ("END:" ++ tag))

scramble :: Int -> Int
scramble value = value * 48271 `mod` 2147483647

-- | Computes, and allocates nothing.
checksum :: Int -> IO Int
checksum seed = evaluate (foldl' (\total n -> scramble (total + n)) seed [1 .. 100000])

-- | Allocates, and keeps the collector busy.
ranking :: Int -> IO Int
ranking seed = window "sort" (evaluate (sum (sort (take 10000 (iterate scramble seed)))))

-- | Waits.
lookUp :: Int -> IO Int
lookUp seed = window "database" (seed <$ threadDelay 20000)

service :: IORef Int -> Application
service seeds request respond = do
  myThreadId >>= (`labelThread` "handler")
  seed <- atomicModifyIORef' seeds (\value -> (scramble value, value))
  let answer = respond . responseLBS status200 [] . Lazy.pack . show
      serve tag work = window tag (work seed >>= answer)
  case pathInfo request of
    ["checksum"] -> serve "GET /checksum" checksum
    ["ranking"] -> serve "GET /ranking" ranking
    ["user"] -> serve "GET /user" lookUp
    _ -> respond (responseLBS status404 [] "")

main :: IO ()
main = do
  seeds <- newIORef 1
  (port, socket) <- openFreePort
  print port >> hFlush stdout
  runSettingsSocket defaultSettings socket (service seeds)
