{-# LANGUAGE OverloadedStrings #-}

-- | Warp with no window around its requests, unless @MIDDLEWARE@ asks for one. The handlers that
-- work answer with their own CPU time and allocation.
module Main (main) where

import Control.Concurrent (forkIO, threadDelay)
import Control.Monad (forever, join, replicateM)
import qualified Data.ByteString.Lazy.Char8 as Lazy
import qualified Data.Text as Text
import GHC.Conc (getAllocationCounter)
import Measure (allocate, spawn, work)
import Network.HTTP.Types (ok200)
import Network.Wai
import Network.Wai.Handler.Warp
import Perfmark (withWindow)
import Perfmark.Wai (requestTag, requestWindowsBy)
import System.Environment (lookupEnv)
import Workload

costOf :: Int -> IO [Int]
costOf milliseconds = do
  before <- getAllocationCounter
  cpu <- allocate 2000 >> work milliseconds
  after <- getAllocationCounter
  pure [cpu, fromIntegral (before - after)]

app :: Application
app request respond = case pathInfo request of
  ["work", time] -> costOf (number time) >>= answer
  ["forks"] -> replicateM 3 (spawn "helper" (costOf 4)) >>= sequence >>= answer . foldr1 (zipWith (+))
  ["nested"] -> withWindow "handler" (withWindow "query" (costOf 4) >>= answer)
  ["handover"] -> join (spawn "writer" (answer []))
  ["status", code] -> respond (responseLBS (toEnum (number code)) [] "")
  ["endless"] -> respond . responseStream ok200 [] $ \write flush ->
    forever (write "more" >> flush >> threadDelay 1000)
  _ -> answer []
  where
    number = read . Text.unpack
    answer :: [Int] -> IO ResponseReceived
    answer = respond . responseLBS ok200 [] . Lazy.pack . show

middleware :: Maybe String -> Middleware
middleware (Just "tagged") = requestWindowsBy (const "any request")
middleware (Just "plain") = \inner request -> withWindow (requestTag request) . inner request
middleware _ = id

main :: IO ()
main = do
  (port, socket) <- openFreePort
  marking <- middleware <$> lookupEnv "MIDDLEWARE"
  let settings = setOnException (\_ _ -> pure ()) defaultSettings
  _ <- forkIO (runSettingsSocket settings socket (marking app))
  workloadMain (\line -> if line == ["port"] then Just (pure (Number port)) else Nothing)
