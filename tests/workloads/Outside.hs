-- | Windows that stay open while the test stops the process, and windows during which a thread that
-- C code started is at work.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM, join, replicateM_, unless, void)
import Data.IORef (IORef, newIORef, readIORef, writeIORef)
import Foreign (FunPtr, Ptr, alloca, nullFunPtr, peek)
import Measure
import System.Mem (performMajorGC)
import Workload

foreign import ccall unsafe "library_start" start :: Int -> FunPtr (IO ()) -> IO ()
foreign import ccall safe "library_join" finish :: Ptr Int -> IO Int
foreign import ccall "wrapper" wrap :: IO () -> IO (FunPtr (IO ()))

-- | The C thread spins for that many microseconds, while the window collects so many times.
beside :: Int -> Int -> FunPtr (IO ()) -> IO Json
beside duration times callback = alloca $ \tid -> do
  fields <- window "w" (start duration callback >> replicateM_ times performMajorGC >> finish tid)
  id' <- peek tid
  pure (Object (("tid" .= id') : fields))

-- | Starts two threads that repeat a step in a window. Returns the action that ends them.
repeating :: IO () -> IO (IO ())
repeating step = do
  done <- newIORef False
  opened <- newEmptyMVar
  let loop = readIORef done >>= (`unless` (step >> yield >> loop))
  waits <- forM ["a", "b"] $ \label -> spawn label (window "w" (0 <$ (putMVar opened () >> loop)))
  replicateM_ 2 (takeMVar opened)
  pure (writeIORef done True >> sequence_ waits)

command :: IORef (IO ()) -> Command
command ending ["begin", "queueing"] = Just (Object [] <$ (repeating (void (work 2)) >>= writeIORef ending))
command ending ["begin", "collecting"] = Just $ do
  kept <- newIORef [1 .. 100000 :: Int]
  let hold = readIORef kept >>= evaluate . length
  end <- hold >> repeating performMajorGC
  Object [] <$ writeIORef ending (end <* hold)
command ending ["end"] = Just (readIORef ending >>= (Object [] <$))
command _ ["library", us, times] = Just (beside (read us) (read times) nullFunPtr)
command _ ["calling-back", us, times] = Just (wrap (pure ()) >>= beside (read us) (read times))
command _ _ = Nothing

-- | Commands run on a worker, whose name the C thread inherits.
main :: IO ()
main = do
  ending <- newIORef (pure ())
  workloadMain (fmap (join . spawn "windows") . command ending)
