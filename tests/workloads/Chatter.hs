-- | Windows that hold many probe hits and little else, and windows beside such work.
module Main (main) where

import Control.Concurrent
import Control.Monad (forever, join, replicateM, replicateM_, unless, void)
import Data.List (sort)
import GHC.Conc (atomically, labelThread, newTVarIO, readTVar, retry, writeTVar)
import Measure
import System.Mem (performMinorGC)
import Workload

-- | Gives an action that makes one round trip to a new thread, which does `reply` each time.
partner :: IO () -> IO (IO ())
partner reply = do
  ping <- newEmptyMVar
  pong <- newEmptyMVar
  _ <- forkIO (forever (takeMVar ping >> reply >> putMVar pong ()))
  pure (putMVar ping () >> takeMVar pong)

-- | Gives the action that is repeated in a window.
step :: String -> IO (IO ())
step "mvar" = partner (pure ())
step "stm" = do
  turn <- newTVarIO False
  let pass mine = atomically (readTVar turn >>= \now -> unless (now == mine) retry >> writeTVar turn (not mine))
  _ <- forkIO (forever (pass True))
  pure (pass False)
step "yield" = pure yield
step "fork" = pure (newEmptyMVar >>= \done -> forkIO (putMVar done ()) >> takeMVar done)
step "label" = pure (myThreadId >>= (`labelThread` "chatter"))
step "nested" = pure (void (window "inner" (pure 0)))
step "gc" = pure performMinorGC
step other = fail ("no such step: " ++ other)

-- | The median of what the windows measured themselves. They run on an unbound thread.
windows :: Int -> IO (IO Int) -> IO Json
windows count prepare = do
  all' <- join (spawn "windows" (prepare >>= replicateM count . window "w"))
  let median name = sort [value | fields <- all', (key, Number value) <- fields, key == name] !! (count `div` 2)
  pure (Object [name .= median name | name <- ["wall_inside_ns", "cpu_ns"]])

command :: Command
-- So many steps, and then so many milliseconds of work.
command ["repeat", count, kind, steps, milliseconds] = Just . windows (read count) $ do
  action <- step kind
  pure (replicateM_ (read steps) action >> work (read milliseconds))
-- The same, by two other threads, for which the window's thread waits.
command ["delegate", count, steps, milliseconds] = Just . windows (read count) $ do
  action <- step "mvar"
  spent <- newEmptyMVar
  ask <- partner (replicateM_ (read steps) action >> work (read milliseconds) >>= putMVar spent)
  pure (ask >> takeMVar spent)
-- A sleep, while two other threads make round trips.
command ["sleep-beside", count, microseconds] = Just $ do
  noise <- forkIO (step "mvar" >>= forever)
  windows (read count) (pure (0 <$ threadDelay (read microseconds))) <* killThread noise
command _ = Nothing

main :: IO ()
main = allocate 8192 >> workloadMain command
