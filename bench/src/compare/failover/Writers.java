import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Two producers that write steadily to every partition of a topic, until SIGTERM.
 *
 * <p>Arguments: the brokers, the topic, and the file for the journal that journal.rs reads.
 */
public final class Writers {
    private static final long INTERVAL_MS = 10;
    private static final Map<String, Object> SHORT_TIMEOUTS = Map.of(
            "request.timeout.ms", "1000",
            "socket.connection.setup.timeout.ms", "500",
            "socket.connection.setup.timeout.max.ms", "500",
            "retry.backoff.ms", "20",
            "retry.backoff.max.ms", "100",
            "reconnect.backoff.ms", "20",
            "reconnect.backoff.max.ms", "100");

    private final ScheduledExecutorService clock = Executors.newSingleThreadScheduledExecutor();
    private final KafkaProducer<String, String> producer;
    private final String name;
    private final String topic;
    private final PrintStream journal;
    private long sequence;

    private Writers(String name, Map<String, Object> settings, String brokers, String topic, PrintStream journal) {
        Map<String, Object> config = new HashMap<>(settings);
        config.putAll(Map.of("bootstrap.servers", brokers, "client.id", name, "acks", "all"));
        this.producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        this.name = name;
        this.topic = topic;
        this.journal = journal;
    }

    public static void main(String[] args) throws IOException {
        PrintStream journal = new PrintStream(new FileOutputStream(args[2], true));
        new Writers("short", SHORT_TIMEOUTS, args[0], args[1], journal).start();
        new Writers("default", Map.of(), args[0], args[1], journal).start();
    }

    private void start() {
        int partitions = producer.partitionsFor(topic).size();
        clock.scheduleAtFixedRate(() -> sendToEach(partitions), 0, INTERVAL_MS, TimeUnit.MILLISECONDS);
        Runtime.getRuntime().addShutdownHook(new Thread(this::finish));
    }

    private void sendToEach(int partitions) {
        String value = name + " " + sequence++;
        try {
            for (int partition = 0; partition < partitions; partition++) {
                send(partition, value);
            }
        } catch (RuntimeException error) {
            // The executor would swallow it, and the silence would pass for the broker's.
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private void send(int partition, String value) {
        long sent = micros();
        producer.send(new ProducerRecord<>(topic, partition, null, value), (written, error) -> {
            String outcome = error == null ? Long.toString(written.offset()) : error.getClass().getSimpleName();
            journal.print(value + " " + partition + " " + sent + " " + micros() + " " + outcome + "\n");
        });
    }

    private void finish() {
        clock.shutdown();
        try {
            clock.awaitTermination(1, TimeUnit.MINUTES);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
        producer.close();
    }

    private static long micros() {
        return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    }
}
