-- | Markers in a program that can load other code. With -DLINKER it can start the object linker.
{-# LANGUAGE CPP #-}
module Main (main) where

import Control.Monad (replicateM_)
import Debug.Trace (traceEventIO)
import Foreign (Ptr, nullPtr)
import Foreign.C (CInt (..), CString, withCString)
import GHC.Conc (setAllocationCounter)
import Workload

foreign import ccall unsafe dlopen :: CString -> CInt -> IO (Ptr ())
#ifdef LINKER
foreign import ccall unsafe initLinker :: IO ()
#endif

command :: Command
command ["windows", count] = Just $ do
  replicateM_ (read count) (traceEventIO "START:w" >> setAllocationCounter 0 >> traceEventIO "END:w")
  pure (Number 0)
command ["load", path] = Just (Number . fromEnum . (/= nullPtr) <$> withCString path (`dlopen` 2))
#ifdef LINKER
command ["linker"] = Just (Number 0 <$ initLinker)
#endif
command _ = Nothing

main :: IO ()
main = workloadMain command
