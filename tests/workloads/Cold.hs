{-# LANGUAGE MagicHash, UnboxedTuples #-}

-- | Sends literals that nothing reads. It first drops their pages, as if they had never been used.
module Main (main) where

import Control.Monad (replicateM_, void)
import Foreign.C.Types (CInt (..), CSize (..))
import Foreign.Ptr (alignPtr, nullPtr, plusPtr)
import GHC.Exts (Ptr (..), traceEvent#)
import GHC.IO (IO (..))
import Workload

foreign import ccall unsafe "madvise" madvise :: Ptr () -> CSize -> CInt -> IO CInt

sendCold :: Ptr () -> IO ()
sendCold text@(Ptr address) = do
  void (madvise (alignPtr (text `plusPtr` (-4095)) 4096) 4096 dontNeed)
  IO (\state -> (# traceEvent# address state, () #))
  where
    dontNeed = 4
{-# NOINLINE sendCold #-}

command :: Command
command ["send", count] = Just $ do
  replicateM_ (read count) (mapM_ sendCold [Ptr "START:cold"#, Ptr "END:cold"#])
  pure (Object [])
command ["unreadable"] = Just $ do
  mapM_ sendCold [Ptr "START:broken"#, nullPtr `plusPtr` 4096, Ptr "END:broken"#]
  pure (Object [])
command _ = Nothing

main :: IO ()
main = workloadMain command
