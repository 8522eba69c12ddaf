{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE OverloadedStrings #-}
{-# LANGUAGE PolyKinds #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeOperators #-}

-- | Tags from a servant API's own routes. Copy this module, and add an instance for any
-- combinator of yours that the compiler asks for.
module RouteTemplates (HasTemplates, templateTag) where

import Data.Kind (Type)
import Data.List (find, intercalate)
import Data.Text (Text)
import qualified Data.Text as Text
import Data.Text.Encoding (decodeLatin1)
import GHC.TypeLits (KnownSymbol, symbolVal)
import Network.HTTP.Types (Method)
import Network.Wai (Request, pathInfo, requestMethod)
import Perfmark (Tag, stringTag)
import Servant

data Piece = Fixed Text | One String | Rest String

-- | A route with no method takes any.
data Template = Template (Maybe Method) [Piece]

-- | The first route whose method and path fit, as in @GET \/users\/:name@. Captures are not
-- parsed, so routes that differ only in a capture's type share the first one's tag.
templateTag :: forall api. HasTemplates api => Proxy api -> Request -> Tag
templateTag _ = \request -> maybe "unmatched" snd (find (fits request . fst) tagged)
  where
    tagged = [(template, stringTag (render template)) | template <- templates @api]

fits :: Request -> Template -> Bool
fits request (Template method pieces) = all allows method && go pieces (pathInfo request)
  where
    allows wanted = wanted == asked || (wanted, asked) == ("GET", "HEAD")
    asked = requestMethod request
    go (Rest _ : _) _ = True
    go (Fixed text : more) (segment : rest) = text == segment && go more rest
    go (One _ : more) (_ : rest) = go more rest
    go more rest = null more && rest `elem` [[], [""]]

render :: Template -> String
render (Template method pieces) =
  maybe "*" (Text.unpack . decodeLatin1) method ++ " /" ++ intercalate "/" (map piece pieces)
  where
    piece (Fixed text) = Text.unpack text
    piece (One name) = ':' : name
    piece (Rest name) = '*' : name

class HasTemplates (api :: Type) where
  templates :: [Template]

instance (HasTemplates a, HasTemplates b) => HasTemplates (a :<|> b) where
  templates = templates @a ++ templates @b

instance ReflectMethod method => HasTemplates (Verb method status types a) where
  templates = [Template (Just (reflectMethod (Proxy @method))) []]

instance ReflectMethod method => HasTemplates (NoContentVerb method) where
  templates = [Template (Just (reflectMethod (Proxy @method))) []]

instance HasTemplates Raw where
  templates = [Template Nothing [Rest ""]]

instance (KnownSymbol path, HasTemplates api) => HasTemplates (path :> api) where
  templates = under (Fixed (Text.pack (symbolVal (Proxy @path)))) (templates @api)

instance {-# OVERLAPPING #-} (KnownSymbol name, HasTemplates api) =>
  HasTemplates (Capture' modifiers name a :> api) where
  templates = under (One (symbolVal (Proxy @name))) (templates @api)

instance {-# OVERLAPPING #-} (KnownSymbol name, HasTemplates api) =>
  HasTemplates (CaptureAll name a :> api) where
  templates = under (Rest (symbolVal (Proxy @name))) (templates @api)

-- | Headers, query parameters, bodies and the like are no part of the path.
instance {-# OVERLAPPABLE #-} HasTemplates api => HasTemplates ((other :: Type) :> api) where
  templates = templates @api

under :: Piece -> [Template] -> [Template]
under piece routes = [Template method (piece : pieces) | Template method pieces <- routes]
