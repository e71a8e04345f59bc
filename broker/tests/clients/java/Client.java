import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Java's kafka-clients behind the interface that ../programs.rs describes. */
public final class Client {
    private static final String NULL = "NULL";

    private Client() {}

    public static void main(String[] args) throws Exception {
        List<String> rest = List.of(args).subList(2, args.length);
        switch (args[0]) {
            case "produce" -> {
                List<String> lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList();
                for (String job : rest) {
                    produce(args[1], job.split("[,=]"), lines);
                }
            }
            case "consume" -> consume(args[1], Integer.parseInt(rest.get(0)), rest.subList(1, rest.size()));
            default -> join(args[1], rest.get(0), rest.get(1), rest.subList(2, rest.size()));
        }
    }

    private static void produce(String address, String[] job, List<String> lines) throws Exception {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", address));
        if (job.length > 1) {
            config.put(job[1], job[2]);
        }
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            List<Future<?>> sent = new ArrayList<>();
            for (String line : lines) {
                sent.add(producer.send(parse(job[0], line)));
            }
            for (Future<?> acknowledged : sent) {
                acknowledged.get();
            }
        }
    }

    private static void consume(String address, int count, List<String> names) {
        List<TopicPartition> partitions = names.stream()
                .map(name -> name.split(":"))
                .map(parts -> new TopicPartition(parts[0], Integer.parseInt(parts[1])))
                .toList();
        Map<String, Object> config = Map.of("bootstrap.servers", address);
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            for (int seen = 0; seen < count; ) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(format(record));
                    seen++;
                }
            }
        }
    }

    private static void join(String address, String group, String topic, List<String> settings) {
        Map<String, Object> config = new HashMap<>(
                Map.of("bootstrap.servers", address, "group.id", group, "auto.offset.reset", "earliest"));
        for (String setting : settings) {
            String[] pair = setting.replace("cooperative-sticky", CooperativeStickyAssignor.class.getName()).split("=");
            config.put(pair[0], pair[1]);
        }
        var closed = new CompletableFuture<Integer>();
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            // Only by halting can a JVM that got a signal choose its exit status.
            Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                consumer.wakeup();
                Runtime.getRuntime().halt(closed.join());
            }));
            if (topic.startsWith("^")) {
                consumer.subscribe(new SubscriptionPattern(topic));
            } else {
                consumer.subscribe(List.of(topic));
            }
            while (true) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> System.out.println(format(record)));
            }
        } catch (WakeupException stopped) {
            closed.complete(stopped.getSuppressed().length);
        } catch (RuntimeException failure) {
            failure.printStackTrace();
            closed.complete(1);
        }
    }

    private static ProducerRecord<String, String> parse(String topic, String line) {
        String[] fields = line.split("\t", -1);
        var record = new ProducerRecord<>(topic, Integer.valueOf(fields[0]), read(fields[1]), read(fields[2]));
        for (String header : fields[3].isEmpty() ? new String[0] : fields[3].split(",")) {
            String[] pair = header.split("=", -1);
            record.headers().add(pair[0], pair[1].equals(NULL) ? null : pair[1].getBytes(UTF_8));
        }
        return record;
    }

    private static String format(ConsumerRecord<String, String> record) {
        var headers = new StringJoiner(",");
        for (var header : record.headers()) {
            headers.add(header.key() + "=" + (header.value() == null ? NULL : new String(header.value(), UTF_8)));
        }
        return "%s\t%d\t%d\t%d\t%s\t%s\t%s".formatted(record.topic(), record.offset(), record.timestamp(),
                record.partition(), show(record.key()), show(record.value()), headers);
    }

    private static String read(String field) {
        return field.equals(NULL) ? null : field;
    }

    private static String show(String field) {
        return field == null ? NULL : field;
    }
}
