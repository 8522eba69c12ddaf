-- | The Haskell side of the line protocol in tests/e2e/harness/workload.py, and the clocks by
-- which workloads measure themselves. Needs only base.
module Workload
  ( Json (..)
  , Command
  , workloadMain
  , (.=)
  , threadNumber
  , wallNs
  , osThreadCpuNs
  , processCpuNs
  ) where

import Control.Concurrent (ThreadId)
import Control.Monad (unless)
import Data.Char (isDigit)
import Data.Int (Int64)
import Data.List (intercalate)
import Foreign (Ptr, allocaArray, peekElemOff)
import Foreign.C (CInt (..), throwErrnoIfMinus1_)
import System.Environment (getArgs)
import System.IO (BufferMode (LineBuffering), hSetBuffering, isEOF, stdout)

data Json = Number !Int | List [Json] | Object [(String, Json)]

-- | Gets the words of a line. 'Nothing' if they are not meant for it.
type Command = [String] -> Maybe (IO Json)

(.=) :: String -> Int -> (String, Json)
name .= value = (name, Number value)

infix 1 .=

render :: Json -> String
render (Number value) = show value
render (List items) = "[" ++ intercalate "," (map render items) ++ "]"
render (Object fields) =
  "{" ++ intercalate "," [show name ++ ":" ++ render value | (name, value) <- fields] ++ "}"

-- | Obeys stdin until it ends. With arguments, obeys each as a line and returns at once, which
-- suits @perfctl run@.
workloadMain :: Command -> IO ()
workloadMain command = do
  hSetBuffering stdout LineBuffering
  arguments <- getArgs
  if null arguments then putStrLn "ready" >> serve else mapM_ obey arguments
  where
    serve = isEOF >>= \ended -> unless ended (getLine >>= obey >> serve)
    obey line = maybe (fail ("bad command: " ++ line)) (>>= putStrLn . render) (command (words line))

-- | The number that 'show' prints.
threadNumber :: ThreadId -> Int
threadNumber = read . filter isDigit . show

foreign import ccall unsafe "clock_gettime" clockGettime :: CInt -> Ptr Int64 -> IO CInt

clockNs :: CInt -> IO Int
clockNs clock = allocaArray 2 $ \time -> do
  throwErrnoIfMinus1_ "clock_gettime" (clockGettime clock time)
  seconds <- peekElemOff time 0
  nanoseconds <- peekElemOff time 1
  pure $! fromIntegral (seconds * 1000000000 + nanoseconds)

wallNs, processCpuNs, osThreadCpuNs :: IO Int
wallNs = clockNs 1
processCpuNs = clockNs 2
osThreadCpuNs = clockNs 3
