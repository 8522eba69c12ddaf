-- | Sends markers as the package ghc-trace-events does: only if C said once that the runtime logs
-- user events.
module Main (main) where

import Control.Monad (replicateM_, when)
import Debug.Trace (traceEventIO)
import Foreign.C.Types (CBool (..))
import Workload

foreign import ccall "userTracingEnabled" flag :: CBool

enabled :: Bool
enabled = flag /= 0
{-# NOINLINE enabled #-}

command :: Command
command ["send", count] = Just $ do
  replicateM_ (read count) (mapM_ (when enabled . traceEventIO) ["START:job", "END:job"])
  pure (Object [])
command _ = Nothing

main :: IO ()
main = workloadMain command
