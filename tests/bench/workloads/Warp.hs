{-# LANGUAGE OverloadedStrings #-}

-- | A warp server on loopback. Each request is a window, in which it sorts some numbers.
module Main (main) where

import Control.Concurrent (forkIO)
import Control.Exception (bracket_, evaluate)
import Control.Monad (when)
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.List (sort)
import Debug.Trace (traceEventIO)
import GHC.Conc (TVar, atomically, newTVarIO, readTVar, readTVarIO, retry, writeTVar)
import Network.HTTP.Types (status200)
import Network.Wai (Application, responseLBS)
import Network.Wai.Handler.Warp
import Workload

add :: TVar Int -> Int -> IO ()
add counter amount = atomically (readTVar counter >>= \value -> writeTVar counter $! value + amount)

-- | Sorts that many lists of 100 numbers.
work :: Int -> Int -> Int
work lists seed = sum [sum (sort (take 100 (iterate scramble (seed + n)))) | n <- [1 .. lists]]
  where
    scramble value = value * 48271 `mod` 2147483647

application :: TVar Int -> TVar Int -> Application
application lists served _ respond =
  bracket_ (traceEventIO "START:request") (traceEventIO "END:request") $ do
    add served 1
    answer <- evaluate =<< work <$> readTVarIO lists <*> readTVarIO served
    respond (responseLBS status200 [] (Lazy.pack (show answer)))

main :: IO ()
main = do
  (lists, served, connections) <- (,,) <$> newTVarIO 0 <*> newTVarIO 0 <*> newTVarIO 0
  (port, socket) <- openFreePort
  let settings =
        setOnOpen (const (True <$ add connections 1))
          . setOnClose (const (add connections (-1)))
          $ defaultSettings
      whenIdle = readTVar connections >>= \open -> when (open > 0) retry
      command ["port"] = Just (pure (Number port))
      command ["lists", count] = Just (Object [] <$ atomically (writeTVar lists $! read count))
      command ["totals"] = Just $ do
        requests <- atomically (whenIdle >> readTVar served)
        cpu <- processCpuNs
        pure (Object ["requests" .= requests, "cpu_ns" .= cpu])
      command _ = Nothing
  _ <- forkIO (runSettingsSocket settings socket (application lists served))
  workloadMain command
