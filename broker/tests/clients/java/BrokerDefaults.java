import java.util.List;
import java.util.TreeMap;
import org.apache.kafka.server.config.AbstractKafkaConfig;

/** Prints every setting of Kafka's broker with its default, as a properties file. */
public final class BrokerDefaults {
    private BrokerDefaults() {}

    public static void main(String[] arguments) {
        new TreeMap<>(AbstractKafkaConfig.CONFIG_DEF.configKeys()).forEach((name, key) ->
            System.out.println(name + "=" + (key.hasDefault() ? text(key.defaultValue) : "")));
    }

    private static String text(Object value) {
        if (value instanceof List<?> items) {
            return String.join(",", items.stream().map(String::valueOf).toList());
        }
        if (value instanceof Class<?> type) {
            return type.getName();
        }
        return value == null ? "" : value.toString();
    }
}
