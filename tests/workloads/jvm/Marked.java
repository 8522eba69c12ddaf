import io.perfd.perfmark.Perfmark;
import io.perfd.perfmark.Window;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;

/** The commands of tests/e2e/test_jvm.py, in the line protocol of tests/e2e/harness/workload.py. */
@SuppressWarnings("try")
final class Marked {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final ExecutorService OTHER = Executors.newSingleThreadExecutor(work -> {
        Thread thread = new Thread(work);
        thread.setDaemon(true);
        return thread;
    });
    private static volatile long sink;

    private Marked() {
    }

    private static <T> FutureTask<T> fork(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }

    private static long burn(int durationUs) {
        long first = THREADS.getCurrentThreadCpuTime();
        while (THREADS.getCurrentThreadCpuTime() - first < durationUs * 1000L) {
            for (int i = 0; i < 1000; i++) {
                sink = i;
            }
        }
        return THREADS.getCurrentThreadCpuTime() - first;
    }

    private static String work(int number, int windows, int durationUs)
            throws IOException, InterruptedException {
        long spent = 0;
        Perfmark.label("worker " + number);
        for (int i = 0; i < windows; i++) {
            try (Window window = Perfmark.window("job")) {
                long first = THREADS.getCurrentThreadCpuTime();
                burn(durationUs);
                Thread.sleep(1);
                spent += THREADS.getCurrentThreadCpuTime() - first;
            }
        }
        Path id = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName();
        return "{\"id\": " + id + ", \"cpu_ns\": " + spent + "}";
    }

    private static List<String> spin(int threads, int windows, int durationUs) throws Exception {
        List<FutureTask<String>> tasks = new ArrayList<>();
        List<String> results = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            int number = i;
            tasks.add(fork(() -> work(number, windows, durationUs)));
        }
        for (FutureTask<String> task : tasks) {
            results.add(task.get());
        }
        return results;
    }

    private static Object mark(String tag) {
        try (Window window = Perfmark.window(tag)) {
            Perfmark.point(tag);
            return null;
        }
    }

    private static Object many(int tags) {
        for (int i = 0; i < tags; i++) {
            mark("tag " + i);
        }
        return null;
    }

    /** The other thread has a window of the same tag open, and works in it after the stray end. */
    /** The other thread is older than any window, since a fork's window would be a part of one. */
    private static long cross(int durationUs) throws Exception {
        OTHER.submit(() -> 0).get();
        Window stray = Perfmark.window("crossing");
        return OTHER.submit(() -> {
            try (Window own = Perfmark.window("crossing")) {
                stray.close();
                return burn(durationUs);
            }
        }).get();
    }

    /** JDK 17 has no virtual threads, so one thread takes the ids of two, as a carrier does. */
    private static final class Carrier extends Thread {
        private long mounted = -1;

        @Override
        public long getId() {
            return mounted;
        }

        @Override
        public void run() {
            Window first = Perfmark.window("shared");
            mounted = -2;
            Window second = Perfmark.window("shared");
            mounted = -1;
            first.close();
            mounted = -2;
            second.close();
            mark("undisturbed");
        }
    }

    private static Object interleave() throws InterruptedException {
        Thread carrier = new Carrier();
        carrier.start();
        carrier.join();
        return null;
    }

    private static String exits() {
        mark(null);
        mark("lone\ud800");
        try (Window outer = Perfmark.window("twice"); Window inner = Perfmark.window("twice")) {
            AutoCloseable early = inner;
            early.close();
            try (Window window = Perfmark.window("throw")) {
                throw new IllegalStateException("thrown");
            }
        } catch (Exception thrown) {
            return '"' + thrown.getMessage() + '"';
        }
    }

    private static String empties(int count) {
        long first = System.nanoTime();
        for (int i = 0; i < count; i++) {
            try (Window window = Perfmark.window("empty")) {
                continue;
            }
        }
        return "{\"wall_ns\": " + (System.nanoTime() - first) + "}";
    }

    private static Object obey(String[] words) throws Exception {
        return switch (words[0]) {
            case "load_error" -> Perfmark.loadError().map(error -> '"' + error + '"').orElse(null);
            case "spin" -> spin(Integer.parseInt(words[1]), Integer.parseInt(words[2]),
                    Integer.parseInt(words[3]));
            case "text" -> mark(new String(HexFormat.of().parseHex(words[1]),
                    StandardCharsets.UTF_8));
            case "many" -> many(Integer.parseInt(words[1]));
            case "cross" -> cross(Integer.parseInt(words[1]));
            case "interleave" -> interleave();
            case "exits" -> exits();
            case "empties" -> empties(Integer.parseInt(words[1]));
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Perfmark.loadError();
        burn(0);
        System.out.println("ready");
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(obey(line.split(" ")));
        }
    }
}
