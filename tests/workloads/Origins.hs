{-# LANGUAGE LambdaCase #-}
{-# LANGUAGE TupleSections #-}

-- | The ways in which a thread can come from a window, other than a plain forkIO.
module Main (main) where

import Control.Concurrent
import Control.Monad (forM, replicateM, void)
import Data.IORef
import Foreign (FunPtr, Ptr, alloca, nullPtr, peek)
import Foreign.C (CInt (..), CString, withCString)
import GHC.Conc
import Measure
import Workload

type Routine = Int -> IO Int

foreign import ccall safe "pthread_create"
  pthreadCreate :: Ptr Word -> Ptr () -> FunPtr Routine -> Int -> IO CInt
foreign import ccall safe "pthread_join" pthreadJoin :: Word -> Ptr Int -> IO CInt
foreign import ccall "&measure_spin" spinRoutine :: FunPtr Routine
foreign import ccall "wrapper" wrapRoutine :: Routine -> IO (FunPtr Routine)
foreign import ccall "dlsym" dlsym :: Ptr () -> CString -> IO (FunPtr (CString -> IO ()))
foreign import ccall "dynamic" callMarker :: FunPtr (CString -> IO ()) -> CString -> IO ()

inOsThread :: FunPtr Routine -> Int -> IO Int
inOsThread routine argument = alloca $ \thread -> alloca $ \result -> do
  0 <- pthreadCreate thread nullPtr routine argument
  0 <- peek thread >>= (`pthreadJoin` result)
  peek result

-- | A child's work, which ends by giving its CPU time and allocation.
child :: ((Int, Int) -> IO ()) -> IO ()
child give = do
  before <- getAllocationCounter
  cpu <- allocate 1000 >> work 60
  after <- getAllocationCounter
  give (cpu, fromIntegral (before - after))

forkedBy :: (IO () -> IO a) -> IO (Int, Int)
forkedBy start = do
  result <- newEmptyMVar
  start (child (putMVar result)) >> takeMVar result

-- | Each sleeper needs an OS thread, which the runtime starts from inside a foreign call.
sleepers :: IO (Int, Int)
sleepers = do
  done <- replicateM 20 newEmptyMVar
  mapM_ (\cell -> forkIO (safeSleep 20000 >> putMVar cell ())) done
  (0, 0) <$ mapM_ takeMVar done

-- | The child wakes its parent, and stays in its slice while the parent closes.
handOver :: ((Int, Int) -> IO ()) -> IO (Int, Int) -> IO (Int, Int)
handOver give wait = do
  parent <- myThreadId
  let untilBlocked = threadStatus parent >>= \case
        ThreadBlocked _ -> pure ()
        _ -> yield >> untilBlocked
  _ <- forkOn 1 $ do
    untilBlocked
    allocate 103
    counter <- getAllocationCounter
    give (0, fromIntegral (negate counter))
    void (safeSpin 20000)
  wait

ways :: [(String, IO (Int, Int))]
ways =
  [ ("forkOn", forkedBy (forkOn 1))
  , ("forkOS", forkedBy forkOS)
  , ("callback", forkedBy (spinAround 0))
  , ("pthread", (,0) <$> inOsThread spinRoutine 60000)
  , ("call-in", forkedBy (\body -> wrapRoutine (\_ -> 0 <$ body) >>= (`inOsThread` 0)))
  , ("sleepers", sleepers)
  , ("mvar", newEmptyMVar >>= \cell -> handOver (putMVar cell) (takeMVar cell))
  , ("stm", newTVarIO Nothing >>= \cell -> handOver (atomically . writeTVar cell . Just)
      (atomically (readTVar cell >>= maybe retry pure)))
  ]

-- | For each way, a window and what its children used.
everyWay :: IO Json
everyWay = fmap Object . forM ways $ \(name, way) -> do
  used <- newIORef (0, 0)
  done <- newEmptyMVar
  _ <- forkOn 0 (window name (0 <$ (way >>= writeIORef used)) >>= putMVar done)
  (cpu, bytes) <- takeMVar done >> readIORef used
  pure (name, Object ["cpu_ns" .= cpu, "alloc_bytes" .= bytes])

-- | A thread made in a window of each language. It needs libperfmark.so loaded.
bothKinds :: IO Json
bothKinds =
  Object <$> window "haskell" (marker "start" *> inOsThread spinRoutine 60000 <* marker "end")
  where
    marker name = withCString ("perfmark_" ++ name) (dlsym nullPtr) >>= withCString "c" . callMarker

main :: IO ()
main = workloadMain (`lookup` [(["ways"], everyWay), (["both"], bothKinds)])
