-- Serves HTTP on the descriptor in its argument, with no markers. For the line "SAFETY CELLS" it
-- forks a thread that answers one request, and prints what that used between its read and its write.
module Main (main) where

import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM_, void)
import Foreign (allocaBytes)
import Foreign.C
import System.Environment (getArgs)
import System.IO
import System.Mem (getAllocationCounter)

type Move = CInt -> CString -> CSize -> CInt -> IO CLong

foreign import ccall unsafe "recv" unsafeRecv :: Move
foreign import ccall unsafe "send" unsafeSend :: Move
foreign import ccall safe "recv" safeRecv :: Move
foreign import ccall safe "send" safeSend :: Move

{-# NOINLINE work #-}
work :: Int -> IO ()
work cells = void (evaluate (length (reverse [1 .. cells])))

serve :: CInt -> (Move, Move) -> Int -> IO String
serve fd (receive, send) cells =
  allocaBytes 256 $ \buffer ->
    withCStringLen "HTTP/1.1 204 No Content\r\n\r\n" $ \(reply, bytes) -> do
      _ <- receive fd buffer 256 0
      before <- getAllocationCounter
      work cells
      after <- getAllocationCounter
      _ <- send fd reply (fromIntegral bytes) 0
      self <- myThreadId
      pure ("{\"alloc_bytes\": " ++ show (before - after) ++ ", \"id\": " ++ drop 9 (show self) ++ "}")

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  [fd] <- map read <$> getArgs
  putStrLn "ready"
  commands <- map words . lines <$> getContents
  forM_ commands $ \command -> do
    let moves = if "safe" `elem` command then (safeRecv, safeSend) else (unsafeRecv, unsafeSend)
    done <- newEmptyMVar
    cells <- evaluate (read (last command))
    _ <- forkIO (serve fd moves cells >>= putMVar done)
    takeMVar done >>= putStrLn
