-- | A service with two space leaks. It serves made-up requests for about a minute.
module Main where

import Control.Concurrent (threadDelay)
import Control.Monad (forM_, when)
import Data.IORef (IORef, modifyIORef, modifyIORef', newIORef, readIORef)
import qualified Data.Map.Strict as Map

data Session = Session {user :: !Int, expires :: !Int}

-- | Nothing ever takes a session out again.
logIn :: IORef (Map.Map Int Session) -> Int -> IO ()
logIn sessions request = modifyIORef' sessions (Map.insert request (Session request (request + 60)))
{-# NOINLINE logIn #-}

-- | Nothing looks at the sum until the service ends.
countBytes :: IORef Int -> Int -> IO ()
countBytes sent bytes = modifyIORef sent (+ bytes)
{-# NOINLINE countBytes #-}

main :: IO ()
main = do
  sessions <- newIORef Map.empty
  sent <- newIORef 0
  forM_ [1 .. 10000000] $ \request -> do
    countBytes sent (request `mod` 1500)
    when (request `mod` 10 == 0) (logIn sessions request)
    when (request `mod` 2000 == 0) (threadDelay 10000)
  readIORef sessions >>= print . Map.size
  readIORef sent >>= print
