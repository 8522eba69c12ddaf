{-# LANGUAGE DataKinds #-}
{-# LANGUAGE OverloadedStrings #-}
{-# LANGUAGE TypeOperators #-}

-- | A servant server with one window tag per route. It listens on a free loopback port.
module Main (main) where

import Data.Text (Text)
import qualified Data.Text as Text
import Network.Wai.Handler.Warp (defaultSettings, openFreePort, runSettingsSocket)
import Perfmark.Wai (requestWindowsBy)
import RouteTemplates (templateTag)
import Servant
import System.IO (hFlush, stdout)

type Api =
  "users" :> Capture "name" Text :> QueryParam "greeting" Text :> Get '[PlainText] Text
    :<|> "users" :> Capture "name" Text :> "posts" :> Capture "slug" Text :> DeleteNoContent
    :<|> "files" :> CaptureAll "path" Text :> Get '[PlainText] Text

api :: Proxy Api
api = Proxy

server :: Server Api
server = greet :<|> deletePost :<|> file
  where
    greet name greeting = pure (maybe name (<> ", " <> name) greeting)
    deletePost _ _ = pure NoContent
    file = pure . Text.intercalate "/"

main :: IO ()
main = do
  (port, socket) <- openFreePort
  putStr (unlines ["ready", "http://127.0.0.1:" ++ show port]) >> hFlush stdout
  runSettingsSocket defaultSettings socket (requestWindowsBy (templateTag api) (serve api server))
