{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}
-- The promise not to allocate must hold in unoptimised builds of the package too.
{-# OPTIONS_GHC -O #-}

-- | Tags, and how their messages reach the primop that perfd probes.
module Perfmark.Tag
  ( Tag
  , stringTag
  , bytesTag
  , literalTag
  , wholeRequest
  , tagName
  , startWindow
  , endWindow
  , mark
  ) where

import Control.Exception (evaluate)
import Data.ByteString (ByteString)
import qualified Data.ByteString as Bytes
import qualified Data.ByteString.Builder as Builder
import qualified Data.ByteString.Builder.Extra as Builder
import qualified Data.ByteString.Char8 as Char8
import qualified Data.ByteString.Lazy as Lazy
import Data.ByteString.Unsafe (unsafePackCString, unsafeUseAsCStringLen)
import Data.Function (on)
import Data.Maybe (fromMaybe)
import Foreign.C.Types (CSize (..))
import GHC.Exts
import GHC.Foreign (peekCStringLen)
import GHC.IO (IO (..), unsafeDupablePerformIO)
import GHC.IO.Encoding.Failure (CodingFailureMode (TransliterateCodingFailure))
import GHC.IO.Encoding.UTF8 (mkUTF8)

-- | The name of a window, encoded once. With @OverloadedStrings@ a string literal is a tag.
data Tag = Tag !Message !Message

-- | Text that ends in NUL and never moves.
data Message = Static Addr# | Pinned ByteArray#

instance IsString Tag where
  fromString = stringTag

instance Eq Tag where
  (==) = (==) `on` nameBytes

instance Ord Tag where
  compare = compare `on` nameBytes

instance Show Tag where
  showsPrec precedence = showsPrec precedence . tagName

-- | A tag from any text, sent as UTF-8 whatever the locale. See 'bytesTag'.
stringTag :: String -> Tag
stringTag = bytesTag . utf8
{-# NOINLINE stringTag #-}

-- | A tag from any bytes. ASCII white space around them is dropped, a NUL becomes the two
-- characters @\\0@, and a tag with nothing left is @(empty)@.
bytesTag :: ByteString -> Tag
bytesTag bytes = Tag (pin [startPrefix, name]) (pin [endPrefix, name])
  where
    trimmed = fst (Char8.spanEnd isBlank (Char8.dropWhile isBlank bytes))
    name = if Bytes.null trimmed then Char8.pack "(empty)" else escapeNul trimmed
    isBlank c = c == ' ' || (c >= '\t' && c <= '\r')

-- | A tag that is never on the heap, from its two messages, which are sent as they are:
--
-- > literalTag "START:parse"# "END:parse"#
--
-- Both arguments must be literals.
literalTag :: Addr# -> Addr# -> Tag
literalTag start end = Tag (Static start) (Static end)
{-# INLINE literalTag #-}

-- | Says that the tag's windows each stand for a whole HTTP request, so that a request which
-- @perfctl --http@ measures is not counted again. A tab at the end of each message tells perfd.
wholeRequest :: Tag -> Tag
wholeRequest (Tag start end) = Tag (tabbed start) (tabbed end)
  where
    tabbed message = pin [messageBytes message, Char8.singleton '\t']

-- | The tag as text. Bytes that are not UTF-8 read as U+FFFD.
tagName :: Tag -> String
tagName tag =
  unsafeDupablePerformIO $
    unsafeUseAsCStringLen (nameBytes tag) (peekCStringLen (mkUTF8 TransliterateCodingFailure))

-- | Opens a window on this thread, allocating nothing. The caller must reach 'endWindow' on every
-- path, as 'Perfmark.withWindow' does.
startWindow :: Tag -> IO ()
startWindow (Tag start _) = send start
{-# INLINE startWindow #-}

-- | Closes this thread's innermost window of that tag, allocating nothing.
endWindow :: Tag -> IO ()
endWindow (Tag _ end) = send end
{-# INLINE endWindow #-}

-- | Sends one message, in any spelling: 'Debug.Trace.traceEventIO' without the test of the
-- runtime's flags that GHC 9.12 added. A NUL becomes @\\0@.
mark :: String -> IO ()
mark text = evaluate (pin [escapeNul (utf8 text)]) >>= send

startPrefix, endPrefix :: ByteString
startPrefix = Char8.pack "START:"
endPrefix = Char8.pack "END:"

nameBytes :: Tag -> ByteString
nameBytes (Tag start _) = fromMaybe message (Bytes.stripPrefix startPrefix message)
  where
    message = messageBytes start

messageBytes :: Message -> ByteString
messageBytes message = unsafeDupablePerformIO $ case message of
  Static address -> unsafePackCString (Ptr address)
  Pinned array -> Bytes.packCString (Ptr (byteArrayContents# array)) <* keep array

-- The default strategy would allocate 4 KiB for each tag.
utf8 :: String -> ByteString
utf8 = Lazy.toStrict . Builder.toLazyByteStringWith strategy Lazy.empty . Builder.stringUtf8
  where
    strategy = Builder.untrimmedStrategy 64 256

escapeNul :: ByteString -> ByteString
escapeNul bytes
  | 0 `Bytes.elem` bytes = Bytes.intercalate (Char8.pack "\\0") (Bytes.split 0 bytes)
  | otherwise = bytes

pin :: [ByteString] -> Message
pin parts =
  unsafeDupablePerformIO $
    unsafeUseAsCStringLen (Bytes.concat (parts ++ [Bytes.singleton 0])) $ \(Ptr from, I# size) ->
      IO $ \s0 -> case newPinnedByteArray# size s0 of
        (# s1, buffer #) ->
          case unsafeFreezeByteArray# buffer (copyAddrToByteArray# from buffer 0# size s1) of
            (# s2, array #) -> (# s2, Pinned array #)

send :: Message -> IO ()
send (Static address) = sendAddress address
send (Pinned array) = sendAddress (byteArrayContents# array) >> keep array
{-# INLINE send #-}

keep :: ByteArray# -> IO ()
keep array = IO $ \s -> (# touch# array s, () #)
{-# INLINE keep #-}

-- BPF cannot fault a page in, and nothing else reads a literal: strlen makes the text resident.
sendAddress :: Addr# -> IO ()
sendAddress address = strlen address >> IO (\s -> (# traceEvent# address s, () #))
{-# NOINLINE sendAddress #-}

foreign import ccall unsafe "string.h strlen" strlen :: Addr# -> IO CSize
