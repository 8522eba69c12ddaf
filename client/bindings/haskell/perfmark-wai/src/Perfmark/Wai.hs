-- | A window around each request.
--
-- > main = Warp.run 8080 (requestWindows app)
module Perfmark.Wai
  ( requestWindows
  , requestWindowsBy
  , requestTag
  ) where

import Data.Text.Encoding (encodeUtf8)
import Network.Wai (Middleware, Request, pathInfo, requestMethod)
import Perfmark (Tag, withWindow)
import Perfmark.Route (routeTag, wholeRequest)

-- | 'requestWindowsBy' 'requestTag'.
requestWindows :: Middleware
requestWindows = requestWindowsBy requestTag

-- | Marks each request with the tag that the function gives it. The window covers the handler and
-- the sending of the response, so it includes a lazy or streamed body. Each distinct tag is a row
-- of the report: keep them few. A request that @perfctl --http@ measures is counted there instead.
requestWindowsBy :: (Request -> Tag) -> Middleware
requestWindowsBy tagOf app request respond =
  withWindow (wholeRequest (tagOf request)) (app request respond)

-- | The method and the path, with identifiers collapsed and no query: @GET \/users\/:id@.
requestTag :: Request -> Tag
requestTag request = routeTag (requestMethod request) (map encodeUtf8 (pathInfo request))
