{-# LANGUAGE OverloadedStrings #-}

-- | A warp server on a free port of loopback, with a window around each request.
module Main (main) where

import Control.Concurrent (forkIO)
import Control.Exception (bracket_)
import Control.Monad (when)
import Debug.Trace (traceEventIO)
import GHC.Conc (TVar, atomically, newTVarIO, readTVar, retry, writeTVar)
import Network.HTTP.Types (status200)
import Network.Wai (Application, Middleware, responseLBS)
import Network.Wai.Handler.Warp
import Workload

add :: TVar Int -> Int -> IO ()
add counter amount = atomically (readTVar counter >>= \value -> writeTVar counter $! value + amount)

marking :: Middleware
marking application request =
  bracket_ (traceEventIO "START:request") (traceEventIO "END:request") . application request

hello :: TVar Int -> Application
hello served _ respond = add served 1 >> respond (responseLBS status200 [] "hello\n")

main :: IO ()
main = do
  served <- newTVarIO 0
  connections <- newTVarIO 0
  (port, socket) <- openFreePort
  let settings =
        setOnOpen (const (True <$ add connections 1))
          . setOnClose (const (add connections (-1)))
          $ defaultSettings
      whenIdle = readTVar connections >>= \open -> when (open > 0) retry
      command ["port"] = Just (pure (Number port))
      command ["served"] = Just (Number <$> atomically (whenIdle >> readTVar served))
      command _ = Nothing
  _ <- forkIO (runSettingsSocket settings socket (marking (hello served)))
  workloadMain command
