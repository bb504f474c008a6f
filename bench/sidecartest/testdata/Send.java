import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.HashMap;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Kafka's own producer, as doc.go describes. Further arguments are properties. */
public class Send {
    public static void main(String[] args) throws Exception {
        var properties = new HashMap<String, Object>();
        properties.put("bootstrap.servers", args[0]);
        properties.put("compression.type", args[2]);
        properties.put("enable.idempotence", args[3]);
        // Without idempotence, its own retries overtake each other.
        if (args[3].equals("false")) properties.put("max.in.flight.requests.per.connection", 1);
        for (int i = 4; i < args.length; i++) properties.put(args[i].split("=", 2)[0], args[i].split("=", 2)[1]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var producer = new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer())) {
            int lines = 0;
            for (String line; (line = input.readLine()) != null; ) {
                String[] fields = line.split(" ");
                var record = new ProducerRecord<>(args[1], null, Long.parseLong(fields[2]), bytes(fields[0]), bytes(fields[1]));
                for (int i = 3; i < fields.length; i += 2) record.headers().add(fields[i], bytes(fields[i + 1]));
                int number = lines++;
                producer.send(record, (at, e) -> System.out.println(number + " " + (e == null ? at.partition() + " " + at.offset() : "failed " + e)));
            }
        }
    }

    static byte[] bytes(String field) {
        return field.equals("-") ? null : Base64.getDecoder().decode(field.substring(1));
    }
}
