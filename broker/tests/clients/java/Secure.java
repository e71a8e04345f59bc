import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.plain.PlainLoginModule;
import org.apache.kafka.common.security.scram.ScramLoginModule;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Does the jobs that ../../security/clients.rs describes, or names the owners of the given keystores. */
public final class Secure {
    private static final String VALUE = "0123456789".repeat(30_000);

    private Secure() {}

    public static void main(String[] keystores) throws Exception {
        for (String keystore : keystores) {
            System.out.println("User:" + subject(Files.readString(Path.of(keystore))));
        }
        for (String line : new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList()) {
            String[] job = line.split("\t");
            try {
                System.out.println(roundTrip(config(job), job[1]).equals(VALUE) ? "served" : "garbled");
            } catch (ExecutionException failed) {
                Throwable cause = failed.getCause();
                System.out.println(cause instanceof SaslAuthenticationException ? "refused" : cause);
            }
        }
    }

    private static String subject(String pem) throws Exception {
        var chain = new ByteArrayInputStream(pem.substring(pem.indexOf("-----BEGIN CERT")).getBytes(UTF_8));
        var certificate = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(chain);
        return certificate.getSubjectX500Principal().getName();
    }

    private static Map<String, Object> config(String[] job) {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", job[0], "security.protocol", job[2]));
        config.putAll(Map.of("ssl.truststore.type", "PEM", "ssl.truststore.location", job[3]));
        if (job[5].isEmpty()) {
            config.putAll(Map.of("ssl.keystore.type", "PEM", "ssl.keystore.location", job[4]));
        } else {
            Class<?> module = job[5].equals("PLAIN") ? PlainLoginModule.class : ScramLoginModule.class;
            String jaas = "%s required username=\"%s\" password=\"%s\";".formatted(module.getName(), job[6], job[7]);
            config.putAll(Map.of("sasl.mechanism", job[5], "sasl.jaas.config", jaas));
        }
        return config;
    }

    private static String roundTrip(Map<String, Object> config, String topic) throws Exception {
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(topic, VALUE)).get();
        }
        config.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 10));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            return consumer.poll(Duration.ofMinutes(1)).iterator().next().value();
        }
    }
}
