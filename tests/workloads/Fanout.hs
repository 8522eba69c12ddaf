{-# LANGUAGE LambdaCase #-}

-- | Requests whose work is in their forks, beside ones that do a little themselves.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (replicateM, replicateM_, void)
import Debug.Trace (traceEventIO)
import Foreign (mallocForeignPtrBytes)
import GHC.Conc (getAllocationCounter)
import Workload

marked :: String -> IO a -> IO a
marked tag action = traceEventIO ("START:" ++ tag) *> action <* traceEventIO ("END:" ++ tag)

-- | Allocates about so many KiB, and gives the bytes.
churn :: Int -> IO Int
churn kib = do
  before <- getAllocationCounter
  replicateM_ kib (void (mallocForeignPtrBytes 1000 >>= evaluate))
  fromIntegral . (before -) <$> getAllocationCounter

fan :: Int -> IO Int
fan kib = marked "fan" $ do
  cells <- replicateM 4 newEmptyMVar
  mapM_ (\cell -> forkIO (marked "part" (churn kib) >>= putMVar cell)) cells
  sum <$> mapM takeMVar cells

-- | Gives what the forks allocated, and what was allocated between the requests.
serve :: Int -> Int -> Int -> IO Json
serve count kib betweenKib = do
  bytes <- replicateM count ((,) <$> fan kib <* marked "solo" (churn 500) <*> churn betweenKib)
  pure (Object ["forks" .= sum (map fst bytes), "between" .= sum (map snd bytes)])

-- | A child's window that opens inside its parent's, and closes after it.
outlive :: IO Json
outlive = do
  [opened, closed, done] <- replicateM 3 newEmptyMVar
  marked "early" $ do
    _ <- forkIO (marked "late" (putMVar opened () >> takeMVar closed) >> putMVar done ())
    takeMVar opened
  Number 0 <$ (putMVar closed () >> takeMVar done)

main :: IO ()
main = workloadMain $ \case
  ["serve", count, kib, between] -> Just (serve (read count) (read kib) (read between))
  ["outlive"] -> Just outlive
  _ -> Nothing
