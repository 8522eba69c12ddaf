{-# LANGUAGE MagicHash #-}
{-# LANGUAGE OverloadedStrings #-}

-- | Uses every part of the perfmark package, and measures itself.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad (forM, forM_, forever, replicateM_, when)
import qualified Data.ByteString.Char8 as Bytes
import Data.Char (ord)
import Data.IORef
import Debug.Trace (traceEventIO)
import Foreign.C (CInt (..), CSize (..), throwErrnoIfMinus1_)
import Foreign.Ptr (alignPtr, plusPtr)
import GHC.Exts (Ptr (..))
import Perfmark
import Perfmark.Route (routeTag)
import System.Exit (ExitCode (..), exitWith)
import System.Mem (getAllocationCounter, performGC)
import System.Timeout (timeout)
import Workload

allocated :: IO a -> IO Int
allocated action = do
  before <- getAllocationCounter
  _ <- action
  after <- getAllocationCounter
  pure (fromIntegral (before - after))
{-# NOINLINE allocated #-}

sleepForever :: IO ()
sleepForever = forever (threadDelay 1000000)

-- | 1 for each way out of a window that had the effect that it has without one.
exits :: IO Json
exits = do
  value <- withWindow "return" (pure 42)
  thrown <- try (withWindow "outer" (withWindow "throw" (throwIO Overflow)))
  impure <- try (withWindowForced "error" (pure [1 `div` 0 :: Int]))
  exited <- try (withWindow "exit" (exitWith (ExitFailure 3)))
  unnamed <- try (withWindow (stringTag ('a' : throw Underflow)) (pure ()))
  late <- timeout 1000 (withWindow "timeout" sleepForever)
  inside <- newEmptyMVar
  ended <- newEmptyMVar
  victim <- forkFinally (withWindow "kill" (putMVar inside () >> sleepForever)) (putMVar ended)
  killed <- takeMVar inside >> killThread victim >> takeMVar ended
  masking <- forM [id, mask_, uninterruptibleMask_] $ \within ->
    within ((,) <$> withWindow "mask" getMaskingState <*> getMaskingState)
  pure . Object . map (fmap (Number . fromEnum)) $
    [ ("return", value == (42 :: Int))
    , ("throw", thrown == (Left Overflow :: Either ArithException ()))
    , ("error", impure == Left DivideByZero)
    , ("exit", exited == (Left (ExitFailure 3) :: Either ExitCode ()))
    , ("tag", unnamed == Left Underflow)
    , ("timeout", null late)
    , ("kill", either fromException (const Nothing) killed == Just ThreadKilled)
    , ("mask", masking == [(s, s) | s <- [Unmasked, MaskedInterruptible, MaskedUninterruptible]])
    ]

-- | Kills threads at whatever point of a loop of windows they have reached.
storm :: Int -> IO Json
storm kills = do
  bodies <- newIORef 0
  forM_ [1 .. kills] $ \turn -> do
    started <- newEmptyMVar
    ended <- newEmptyMVar
    let body = modifyIORef' bodies (+ 1) >> when (even turn) yield
        loop = replicateM_ 10 (withWindow "storm" body >> when (turn `mod` 3 == 0) yield)
    victim <- forkFinally (putMVar started () >> loop >> sleepForever) (putMVar ended)
    takeMVar started >> replicateM_ (turn `mod` 5) yield >> killThread victim
    takeMVar ended
  (\total -> Object ["bodies" .= total]) <$> readIORef bodies

-- | Empty windows, in each form of tag.
literal, constant, pair, plain :: IO ()
literal = withWindow (literalTag "START:literal"# "END:literal"#) (pure ())
constant = withWindow "constant" (pure ())
pair = startWindow tag >> endWindow tag
  where
    tag = literalTag "START:pair"# "END:pair"#
plain = traceEventIO "START:plain" >> traceEventIO "END:plain"
{-# NOINLINE literal #-}
{-# NOINLINE constant #-}
{-# NOINLINE pair #-}
{-# NOINLINE plain #-}

capturing :: IORef Int -> IO ()
capturing counter =
  withWindow (literalTag "START:capturing"# "END:capturing"#) (writeIORef counter 1)
{-# NOINLINE capturing #-}

times :: Int -> IO () -> IO ()
times = replicateM_
{-# NOINLINE times #-}

-- | Bytes allocated by @count@ windows of each form, beyond a loop that does nothing.
empties :: Int -> IO Json
empties count = do
  counter <- newIORef 0
  let measure action = allocated (times count action)
      forms =
        [ ("literal", literal), ("constant", constant), ("pair", pair), ("plain", plain)
        , ("capturing", capturing counter) ]
  _ <- evaluate count >> measure (pure ())
  idle <- measure (pure ())
  Object <$> forM forms (\(name, form) -> (name .=) . subtract idle <$> (evaluate form >>= measure))

foreign import ccall unsafe "madvise" madvise :: Ptr () -> CSize -> CInt -> IO CInt

-- | A window whose literals are on pages that are not resident.
cold :: IO ()
cold = case (Ptr "START:cold"#, Ptr "END:cold"#) of
  (start@(Ptr opening), end@(Ptr closing)) ->
    let tag = literalTag opening closing
     in evict start >> startWindow tag >> evict end >> endWindow tag
  where
    dontNeed = 4
    evict text =
      throwErrnoIfMinus1_ "madvise" (madvise (alignPtr (text `plusPtr` (-4095)) 4096) 4096 dontNeed)

numbers :: Int -> IO [Int]
numbers size = pure (map (* 3) [1 .. size])
{-# NOINLINE numbers #-}

laziness :: Int -> IO Json
laziness size = do
  lazy <- allocated (withWindow "lazy" (numbers size))
  forced <- allocated (withWindowForced "forced" (numbers (size + 1)))
  pure (Object ["lazy" .= lazy, "forced" .= forced])

-- | A parent that only waits, and two children that allocate.
family :: Int -> IO Json
family size = do
  done <- newEmptyMVar
  let child scale = do
        bytes <- allocated (numbers (scale * size) >>= evaluate . sum)
        self <- myThreadId
        putMVar done (Object ["id" .= threadNumber self, "alloc_bytes" .= bytes])
  children <- withWindow "job" $ do
    _ <- forkInWindow "job" (child 1)
    _ <- forkOn 0 (carryWindow "job" (child 2))
    sequence [takeMVar done, takeMVar done]
  parent <- myThreadId
  pure (Object ["parent" .= threadNumber parent, ("children", List children)])

-- | An unmarked worker gets a job that returns and one that throws, and has other work before and
-- after each.
pool :: Int -> IO Json
pool size = do
  (jobs, done) <- (,) <$> newEmptyMVar <*> newEmptyMVar
  let churn scale = allocated (numbers (scale * size) >>= evaluate . sum)
  _ <- forkIO $ forM_ [(1, pure ()), (2, throwIO Overflow)] $ \(scale, ending) -> do
    (job, bytes) <- (,) <$> takeMVar jobs <*> newIORef 0
    _ <- churn (scale + 2)
    handle (\problem -> when (problem /= Overflow) (throwIO problem)) $
      withJob job (churn scale >>= writeIORef bytes >> ending)
    _ <- churn (scale + 4)
    readIORef bytes >>= putMVar done
  Object <$> forM ["returns", "throws"] (\name ->
    withWindow (stringTag name) ((name .=) <$> (offerJob >>= putMVar jobs >> takeMVar done)))

-- | Two empty windows, and one whose job the worker begins 200 ms late.
backlog :: IO Json
backlog = do
  (jobs, done) <- (,) <$> newEmptyMVar <*> newEmptyMVar
  _ <- forkIO $ takeMVar jobs >>= \job -> threadDelay 200000 >> withJob job (putMVar done ())
  replicateM_ 2 (withWindow "backlog" (pure ()))
  Object [] <$ withWindow "backlog" (offerJob >>= putMVar jobs >> takeMVar done)

-- | "GET:/users/7" is a method and a path.
route :: String -> Tag
route request = routeTag method (drop 1 (Bytes.split '/' path))
  where
    (method, path) = Bytes.break (== ':') (Bytes.pack request)

codePoints :: Tag -> Json
codePoints = List . map (Number . ord) . tagName

-- | The collection moves whatever is not pinned.
named :: Tag -> IO Json
named tag = codePoints tag <$ withWindow tag performGC

-- | The TEXT of @string@, @bytes@ and @mark@ is a Haskell string literal.
command :: Command
command ["exits"] = Just exits
command ["storm", kills] = Just (storm (read kills))
command ["empties", count] = Just (empties (read count))
command ["cold"] = Just (List [] <$ cold)
command ["laziness", size] = Just (laziness (read size))
command ["family", size] = Just (family (read size))
command ["backlog"] = Just backlog
command ["pool", size] = Just (pool (read size))
command ("string" : text) = Just (named (stringTag (read (unwords text))))
command ("bytes" : text) = Just (named (bytesTag (Bytes.pack (read (unwords text)))))
command ("mark" : text) = Just (List [] <$ mark (read (unwords text)))
command ("names" : requests) = Just (pure (List (map (codePoints . route) requests)))
command ("requests" : requests) =
  Just (List [] <$ forM_ requests (\request -> withWindow (route request) (pure ())))
command _ = Nothing

main :: IO ()
main = workloadMain command
