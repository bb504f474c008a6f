import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Runs the benchmark's jobs on the Java clients. The Go package job describes the protocol and these fields. */
public class Worker {
    public static class Job {
        public String Topic, Corpus, Group, Reuse;
        public int Records, Warm, Chunk, Senders, Rate, Concurrency, HandlerBatch, BufferRecords;
        public long Duration, WarmUp, Skip, Handling;
        public boolean Keyless, Sync, Timed, Abandon;
        public Map<String, Object> Properties;
    }

    public static class Result {
        public long Records, Early, CPU, Wall, Compiling, Failed;
        public List<Long> Latencies = new ArrayList<>();
        public String Error = "";
    }

    static final BufferedReader stdin = new BufferedReader(new InputStreamReader(System.in));

    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
        for (String line; (line = stdin.readLine()) != null; ) {
            Job job = json.readValue(line, Job.class);
            Result result = new Result();
            try {
                if (job.Group.isEmpty()) new Produce(job, result).run();
                else Consume.run(job, result);
            } catch (Exception e) {
                result.Error = e.toString();
            }
            System.out.println(json.writeValueAsString(result));
        }
        System.exit(0);
    }

    /** Says that the worker is ready, and returns when it may begin. */
    static Stopwatch awaitStart() throws IOException {
        System.gc();
        System.out.println();
        if (stdin.readLine() == null) System.exit(1);
        return new Stopwatch();
    }

    /** Counts CPU time by thread, to leave out the compilers, which a service stops paying for. */
    static class Stopwatch {
        private final Map<String, Long> before = threadTimes();
        private final long began = System.nanoTime();

        long elapsed() {
            return System.nanoTime() - began;
        }

        void stop(Result result) {
            result.Wall = elapsed();
            threadTimes().forEach((thread, time) -> {
                long spent = time - before.getOrDefault(thread, 0L);
                if (thread.contains("CompilerThre")) result.Compiling += spent;
                else result.CPU += spent;
            });
        }

        private static Map<String, Long> threadTimes() {
            var times = new HashMap<String, Long>();
            for (File task : new File("/proc/self/task").listFiles()) {
                try {
                    String name = Files.readString(Path.of(task.getPath(), "comm"));
                    String[] stats = Files.readString(Path.of(task.getPath(), "schedstat")).split(" ");
                    times.put(task.getName() + name, Long.parseLong(stats[0]));
                } catch (IOException ended) {
                    // Only an idle thread of an earlier job ends before stop.
                }
            }
            return times;
        }
    }
}
