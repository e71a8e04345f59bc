import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/**
 * Counts the words of the topic "lines" into the topic "counts" with Kafka Streams, and prints each
 * word that it counts. Its arguments are settings, as KEY=VALUE.
 */
public final class WordCount {
    private WordCount() {}

    public static void main(String[] args) {
        var settings = new Properties();
        for (String setting : args) {
            String[] parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(text, text))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with("words", text, text))
                .count(Materialized.as("totals"))
                .toStream()
                .peek((word, count) -> System.out.println(word))
                .mapValues(count -> count.toString())
                .to("counts", Produced.with(text, text));
        new KafkaStreams(builder.build(), settings).start();
    }
}
