{-# LANGUAGE OverloadedStrings #-}

-- | Tags for HTTP requests, one per route rather than one per URL, for any server.
module Perfmark.Route
  ( routeTag
  , collapseSegment
  , wholeRequest
  ) where

import Data.ByteString.Char8 (ByteString)
import qualified Data.ByteString.Char8 as Bytes
import Data.Char (isAsciiLower, isAsciiUpper, isDigit, isHexDigit)
import Data.Function (on)
import Perfmark.Tag (Tag, bytesTag, wholeRequest)

-- | From a method and the decoded segments of a path.
--
-- >>> routeTag "GET" ["users", "42", "posts"]
-- "GET /users/:id/posts"
routeTag :: ByteString -> [ByteString] -> Tag
routeTag method segments =
  bytesTag (Bytes.concat [method, " /", Bytes.intercalate "/" (map collapseSegment segments)])

-- | Replaces what looks like an identifier with @:id@: numbers, dates, UUIDs, hexadecimal, long
-- random tokens and mail addresses. Words stay, even beside an identifier, as in @order-:id.pdf@,
-- and so do short names with a digit, such as @v2@ and @ec2@. A user's name or a slug cannot be
-- told from a route, and stays too.
collapseSegment :: ByteString -> ByteString
collapseSegment segment
  | Bytes.all isAsciiLower segment && not (isHexId segment) = segment
  | '@' `Bytes.elem` segment = placeholder
  | otherwise = collapseStem stem <> extension
  where
    (stem, extension) = splitExtension segment

placeholder :: ByteString
placeholder = ":id"

collapseStem :: ByteString -> ByteString
collapseStem stem
  | isNumber bare || isHexId bare || isToken stem = placeholder
  | otherwise = Bytes.concat (mergeIds (map collapseWord pieces))
  where
    bare = Bytes.filter (not . isSeparator) stem
    pieces = Bytes.groupBy ((==) `on` isSeparator) stem

collapseWord :: ByteString -> ByteString
collapseWord word
  | isNumber word || isHexId word || count isDigit word >= 3 = placeholder
  | otherwise = word

-- Words and separators alternate, so whatever stands between two identifiers is a separator.
mergeIds :: [ByteString] -> [ByteString]
mergeIds (first : _ : third : rest)
  | first == placeholder && third == placeholder = mergeIds (third : rest)
mergeIds (first : rest) = first : mergeIds rest
mergeIds [] = []

splitExtension :: ByteString -> (ByteString, ByteString)
splitExtension segment
  | "." `Bytes.isSuffixOf` front && Bytes.length letters `elem` [1 .. 5] =
      Bytes.splitAt (Bytes.length front - 1) segment
  | otherwise = (segment, "")
  where
    (front, letters) = Bytes.spanEnd isAsciiLower segment

isNumber :: ByteString -> Bool
isNumber text = not (Bytes.null text) && Bytes.all isDigit text

-- The shorter ones are words ("feed", "facade") and names ("2fa", "e2e").
isHexId :: ByteString -> Bool
isHexId text = case Bytes.stripPrefix "0x" text of
  Just digits -> not (Bytes.null digits) && Bytes.all isHexDigit digits
  Nothing -> Bytes.all isHexDigit text && Bytes.length text >= shortest
  where
    shortest = if Bytes.any isDigit text then 4 else 7

-- Base 32 to base 64: many capitals and digits, in no order that a name would have. Words that are
-- plain numbers are no evidence, and collapse by themselves.
isToken :: ByteString -> Bool
isToken text =
  Bytes.length text >= 16 && ((dense && not named) || digitRuns >= 3 || any isLong words')
  where
    words' = filter (not . isNumber) (Bytes.splitWith isSeparator text)
    joined = Bytes.concat words'
    dense = 6 * count (\c -> isAsciiUpper c || isDigit c) joined > Bytes.length joined
    named = Bytes.all isAsciiUpper joined || camelCase
    camelCase =
      not (Bytes.any isDigit joined) && and (Bytes.zipWith humped joined (Bytes.drop 1 joined))
    humped this next = not (isAsciiUpper this && isAsciiUpper next)
    digitRuns = length (filter isNumber (concatMap (Bytes.groupBy ((==) `on` isDigit)) words'))
    isLong word = Bytes.length word >= 20 && Bytes.any isDigit word

isSeparator :: Char -> Bool
isSeparator c = c `Bytes.elem` "-_.,:;+=~ "

count :: (Char -> Bool) -> ByteString -> Int
count wanted = Bytes.foldl' (\total c -> if wanted c then total + 1 else total) 0
