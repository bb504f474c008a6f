import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's own producer, as stock.go describes. */
public class Send {
    public static void main(String[] args) throws Exception {
        var properties = new HashMap<String, Object>();
        for (int i = 1; i < args.length; i++) properties.put(args[i].split("=", 2)[0], args[i].split("=", 2)[1]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        var output = new PrintStream(new BufferedOutputStream(System.out));
        var flusher = Executors.newSingleThreadScheduledExecutor();
        flusher.scheduleWithFixedDelay(output::flush, 0, 50, TimeUnit.MILLISECONDS);
        try (var producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer())) {
            int lines = 0;
            for (String line; (line = input.readLine()) != null; ) {
                int space = line.indexOf(' '), number = lines++;
                var record = new ProducerRecord<>(args[0], space == 0 ? null : line.substring(0, space), line.substring(space + 1));
                producer.send(record, (at, e) -> output.println(number + " " + (e == null ? at.partition() + " " + at.offset() : "failed " + e)));
            }
        } finally {
            flusher.shutdown();
            output.flush();
        }
    }
}
