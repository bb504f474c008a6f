import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Gives Kafka's own producer the records of one job, as produce.go does for the Go clients. */
class Produce {
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

    // The last corpus spares short turns the reading of their file.
    private static String corpus;
    private static byte[][] keys, values;
    private static int longest;

    private final Worker.Job job;
    private final Worker.Result result;
    private final KafkaProducer<byte[], byte[]> producer;
    private final AtomicInteger next = new AtomicInteger(), failed = new AtomicInteger();
    private final Callback countFailure;
    private volatile Exception failure;

    Produce(Worker.Job job, Worker.Result result) throws Exception {
        this.job = job;
        this.result = result;
        if (!job.Corpus.equals(corpus)) readCorpus(job);
        countFailure = (stored, e) -> {
            if (e != null && failed.incrementAndGet() == 1) failure = e;
        };
        producer = new KafkaProducer<>(job.Properties, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private static void readCorpus(Worker.Job job) throws Exception {
        List<String> lines = Files.readAllLines(Path.of(job.Corpus));
        keys = new byte[lines.size()][];
        values = new byte[lines.size()][];
        longest = 0;
        for (int i = 0; i < keys.length; i++) {
            String[] fields = lines.get(i).split("\t", 2);
            keys[i] = job.Keyless ? null : fields[0].getBytes(StandardCharsets.UTF_8);
            values[i] = fields[1].getBytes(StandardCharsets.UTF_8);
            longest = Math.max(longest, values[i].length);
        }
        corpus = job.Corpus;
    }

    void run() throws Exception {
        var pool = Executors.newFixedThreadPool(job.Senders);
        try {
            sendRange(0, job.Warm, countFailure, null);
            next.set(job.Warm);
            if (job.WarmUp > 0) for (var sender : start(pool, job.WarmUp)) sender.get();
            producer.flush();
            result.Early = taken();

            var watch = Worker.awaitStart();
            var senders = start(pool, job.Duration);
            if (job.Abandon) {
                TimeUnit.NANOSECONDS.sleep(job.Duration);
                result.Records = taken() - result.Early;
                result.Failed = failed.get();
                return;
            }
            for (var sender : senders) sender.get();
            producer.flush();
            watch.stop(result);
            result.Records = taken() - result.Early;
            if (failure != null) throw failure;
        } finally {
            pool.shutdownNow();
            producer.close(Duration.ZERO);
        }
    }

    private int taken() {
        return Math.min(next.get(), job.Records);
    }

    private List<Future<?>> start(ExecutorService pool, long nanos) {
        long began = System.nanoTime();
        int first = taken();
        var senders = new ArrayList<Future<?>>();
        for (int i = 0; i < job.Senders; i++) senders.add(pool.submit(() -> sendChunks(began, nanos, first)));
        return senders;
    }

    private Void sendChunks(long began, long nanos, int first) throws Exception {
        // The producer copies a value, but takes only a whole array, so reuse needs one of each length.
        byte[][] byLength = job.Reuse.isEmpty() ? null : new byte[longest + 1][];
        while (nanos == 0 || System.nanoTime() - began < nanos) {
            int from = next.getAndAdd(job.Chunk), to = Math.min(from + job.Chunk, job.Records);
            if (from >= to) break;
            if (job.Rate > 0) {
                long due = began + (from - first) * 1_000_000_000L / job.Rate;
                while (System.nanoTime() < due) LockSupport.parkNanos(due - System.nanoTime());
            }
            long sent = System.nanoTime();
            sendRange(from, to, job.Timed && sent - began >= job.Skip ? timing(sent) : countFailure, byLength);
        }
        return null;
    }

    /** Callbacks all run on the producer's one thread. */
    private Callback timing(long sent) {
        return (stored, e) -> {
            result.Latencies.add(System.nanoTime() - sent);
            countFailure.onCompletion(stored, e);
        };
    }

    private void sendRange(int from, int to, Callback callback, byte[][] byLength) throws Exception {
        Long now = System.currentTimeMillis();
        for (int i = from; i < to; i++) {
            int line = i % keys.length;
            var stored = producer.send(new ProducerRecord<>(job.Topic, null, now, keys[line], write(values[line], i, byLength)), callback);
            if (job.Sync) stored.get();
        }
    }

    /** Builds the nth value as Record.Write does in the Go package job. */
    private static byte[] write(byte[] text, int n, byte[][] byLength) {
        byte[] value = byLength == null ? null : byLength[text.length];
        if (value == null) {
            value = text.clone();
            if (byLength != null) byLength[text.length] = value;
        } else {
            System.arraycopy(text, 0, value, 0, text.length);
        }
        long x = n;
        x = (x | x << 16) & 0x0000ffff0000ffffL;
        x = (x | x << 8) & 0x00ff00ff00ff00ffL;
        x = (x | x << 4) & 0x0f0f0f0f0f0f0f0fL;
        LONGS.set(value, 8, x + 0x6161616161616161L);
        return value;
    }
}
