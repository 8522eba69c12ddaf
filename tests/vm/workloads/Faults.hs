-- | Haskell threads that take turns on their capabilities, each causing a known number of faults.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar, yield)
import Control.Monad (forM, forM_)
import Debug.Trace (traceEventIO)
import Foreign (Ptr, Word8, nullPtr, pokeByteOff)
import Foreign.C (CInt (..), CLong (..), CSize (..))
import Workload

foreign import ccall unsafe "mmap"
  mmap :: Ptr () -> CSize -> CInt -> CInt -> CInt -> CLong -> IO (Ptr Word8)

pageBytes :: Int
pageBytes = 4096

-- | Shared memory, as that is not given huge pages unasked.
mapPages :: Int -> IO (Ptr Word8)
mapPages pages = mmap nullPtr (fromIntegral (pages * pageBytes)) readWrite sharedAnonymous (-1) 0
  where
    readWrite = 0x3
    sharedAnonymous = 0x21

touch :: Int -> IO ()
touch pages = do
  block <- mapPages pages
  traceEventIO "START:touch"
  forM_ [0, 100 .. pages - 1] $ \first -> do
    forM_ [first .. min pages (first + 100) - 1] $ \page ->
      pokeByteOff block (page * pageBytes) (1 :: Word8)
    yield
  traceEventIO "END:touch"

-- | @touch PAGES...@ starts a thread for each number, and prints their ids.
command :: Command
command ("touch" : sizes) = Just $ do
  threads <- forM sizes $ \size -> do
    done <- newEmptyMVar
    thread <- forkIO (touch (read size) >> putMVar done ())
    pure (thread, done)
  mapM_ (takeMVar . snd) threads
  pure (List (map (Number . threadNumber . fst) threads))
command _ = Nothing

main :: IO ()
main = workloadMain command
