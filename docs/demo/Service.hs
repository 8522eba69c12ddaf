{-# LANGUAGE OverloadedStrings #-}

-- | A shop's web service, with forked work, time-outs, a pool of connections and a backend. It
-- prints its port and the backend's. All that perfctl needs from it is in 'window'. It exports
-- all, since a plain build has symbols only for what is exported.
module Main where

import Control.Concurrent (forkFinally, forkIO, myThreadId, threadDelay)
import Control.Concurrent.Async (concurrently, mapConcurrently)
import Control.Exception (bracket_, evaluate)
import Control.Monad (forever, void, (>=>))
import qualified Data.ByteString.Char8 as Bytes
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef (IORef, newIORef, readIORef, writeIORef)
import Data.List (foldl')
import Data.Maybe (fromMaybe)
import Data.Pool (Pool, createPool, withResource)
import qualified Data.Set as Set
import Data.Streaming.Network (getSocketTCP)
import Debug.Trace (traceEventIO)
import GHC.Clock (getMonotonicTimeNSec)
import GHC.Conc (getAllocationCounter, labelThread)
import Network.HTTP.Types (status200, status404)
import Network.Socket (Socket, accept, close)
import Network.Socket.ByteString (recv, sendAll)
import Network.Wai (Application, queryString, rawPathInfo, responseLBS)
import Network.Wai.Handler.Warp (defaultSettings, openFreePort, runSettingsSocket)
import System.Environment (getArgs, getExecutablePath)
import System.IO (hFlush, hGetLine, isEOF, stdout)
import System.Mem (performMajorGC)
import System.Process (CreateProcess (..), StdStream (CreatePipe), proc, withCreateProcess)
import System.Timeout (timeout)

window :: String -> IO a -> IO a
window tag = bracket_ (traceEventIO ("START:" ++ tag)) (traceEventIO ("END:" ++ tag))

data Shop = Shop {pool :: Pool Socket, catalogue :: IORef [Int]}

scramble :: Int -> Int
scramble value = value * 48271 `mod` 2147483647

-- | Asks the backend a question that takes it so many milliseconds.
query :: Shop -> Int -> IO Int
query shop milliseconds =
  timeout 10000000 (withResource (pool shop) ask) >>= maybe (fail "the backend timed out") pure
  where
    ask connection = do
      sendAll connection (Bytes.pack (show milliseconds))
      read . Bytes.unpack <$> recv connection 64

addIfNew :: Int -> [Int] -> [Int]
addIfNew item [] = [item]
addIfNew item (other : rest) | item == other = other : rest
                             | otherwise = (other :) $! addIfNew item rest
{-# NOINLINE addIfNew #-}

distinctByList, distinctBySet :: [Int] -> Int
distinctByList = length . foldl' (flip addIfNew) []
{-# NOINLINE distinctByList #-}
distinctBySet = Set.size . Set.fromList

-- | Gives its hits, and the bytes that it allocated by the runtime's own count.
searchShard :: Int -> IO (Int, Int)
searchShard seed = do
  before <- getAllocationCounter
  hits <- evaluate (distinctByList (take 470 (iterate scramble seed)))
  after <- getAllocationCounter
  pure (hits, fromIntegral (before - after))

-- | The handlers, by path. The n in /search?n=12 sets how much one does.
routes :: Shop -> Int -> Maybe Int -> [(Bytes.ByteString, IO [Int])]
routes shop seed n =
  [ ("/search", search searchShard),
    -- Each shard opens the request's window again, as carryWindow does.
    ("/browse", search (window "GET /browse" . searchShard)),
    ("/product", (\(price, stock) -> [price, stock]) <$> concurrently (query shop 1) (query shop 2)),
    ("/checkout", pure <$> query shop (size 20)),
    ("/poll", [] <$ threadDelay (1000 * size 10)),
    ("/checksum", pure <$> evaluate (foldl' (\total -> scramble . (total +)) seed [1 .. size 500000])),
    ("/restock", restock),
    ("/collect", performMajorGC >> pure . sum . take 1 <$> readIORef (catalogue shop))
  ]
  where
    size usual = fromMaybe usual n
    search shard = do
      (hits, bytes) <- unzip <$> mapConcurrently shard [seed + 1 .. seed + size 4]
      pure [sum hits, sum bytes]
    restock = do
      let products = take (size 3000000) (iterate scramble seed)
      writeIORef (catalogue shop) products
      pure <$> evaluate (sum products)

service :: Shop -> Application
service shop request respond = do
  myThreadId >>= (`labelThread` "handler")
  seed <- (+ 1) . fromIntegral . (`mod` 1000000) <$> getMonotonicTimeNSec
  let path = rawPathInfo request
      n = lookup "n" (queryString request) >>= (>>= fmap fst . Bytes.readInt)
      answer = respond . responseLBS status200 [] . Lazy.pack . show
  case lookup path (routes shop seed n) of
    Just handler -> window ("GET " ++ Bytes.unpack path) (handler >>= answer)
    Nothing -> respond (responseLBS status404 [] "")

-- | Stands in for a database. It is a process of its own, which ends with its input.
backend :: IO ()
backend = do
  (port, listener) <- openFreePort
  print port >> hFlush stdout
  _ <- forkIO . forever $ do
    (connection, _) <- accept listener
    forkFinally (forever (answer connection)) (const (close connection))
  void isEOF
  where
    answer connection = do
      question <- recv connection 64
      threadDelay (1000 * read (Bytes.unpack question))
      sendAll connection question

serve :: Int -> IO ()
serve backendPort = do
  connections <- createPool (fst <$> getSocketTCP "127.0.0.1" backendPort) close 1 3600 4
  shop <- Shop connections <$> newIORef []
  (port, listener) <- openFreePort
  putStrLn (unwords (map show [port, backendPort])) >> hFlush stdout
  runSettingsSocket defaultSettings listener (service shop)

main :: IO ()
main = do
  arguments <- getArgs
  self <- getExecutablePath
  let child = (proc self ["backend"]) {std_in = CreatePipe, std_out = CreatePipe}
  if arguments == ["backend"]
    then backend
    else withCreateProcess child $ \_ output _ _ -> mapM_ (hGetLine >=> serve . read) output
