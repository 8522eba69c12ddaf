{-# LANGUAGE OverloadedStrings #-}

-- | Warp behind the default middleware. The command @port@ gives its loopback port.
module Main (main) where

import Control.Concurrent (forkIO)
import Control.Exception (ArithException (Overflow), throwIO)
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Network.HTTP.Types (ok200)
import Network.Wai (Application, pathInfo, responseLBS)
import Network.Wai.Handler.Warp
import Perfmark.Wai (requestWindows)
import Workload

app :: Application
app request respond = case pathInfo request of
  ["fail"] -> throwIO Overflow
  "lazy" : rest -> respond (responseLBS ok200 [] (Lazy.pack (show [length rest .. 100000])))
  _ -> respond (responseLBS ok200 [("Content-Length", "2")] "ok")

main :: IO ()
main = do
  (port, socket) <- openFreePort
  let settings = setOnException (\_ _ -> pure ()) defaultSettings
  _ <- forkIO (runSettingsSocket settings socket (requestWindows app))
  workloadMain (\line -> if line == ["port"] then Just (pure (Number port)) else Nothing)
