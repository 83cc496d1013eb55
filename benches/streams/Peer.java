import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import org.apache.avro.Schema;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowBytesStoreSupplier;

/**
 * The gate's job as a Kafka Streams application: decode, check, repartition by id and dedupe, exactly once.
 *
 * <p>It takes orders from benches/compare, one a line: {@code start NAME INPUT CLEAN QUARANTINE COMMIT_MS} and
 * {@code stop}. Both are answered once they are carried out.
 */
public record Peer(String brokers, Schema schema, Set<String> customers, boolean inMemory, String folder) {
    public static void main(String[] arguments) throws Exception {
        Schema schema = new Schema.Parser().parse(Files.readString(Path.of(arguments[2])));
        List<String> lines = Files.readAllLines(Path.of(arguments[3]));
        Set<String> customers = new HashSet<>(lines.subList(1, lines.size()));
        Peer peer = new Peer(arguments[1], schema, customers, arguments[4].equals("memory"), arguments[5]);
        try (Socket driver = new Socket(InetAddress.getByName("127.0.0.1"), Integer.parseInt(arguments[0]))) {
            System.out.println("connected");
            peer.obey(new BufferedReader(new InputStreamReader(driver.getInputStream())),
                    new PrintStream(driver.getOutputStream(), true));
        } catch (Exception failure) {
            failure.printStackTrace();
        }
        // The threads of a running application would outlive the driver.
        System.exit(1);
    }

    private void obey(BufferedReader orders, PrintStream answers) throws Exception {
        KafkaStreams streams = null;
        for (String order; (order = orders.readLine()) != null; answers.println("done")) {
            String[] words = order.split(" ");
            if (words[0].equals("start")) {
                Topology topology = topology(words[1], words[2], words[3], words[4]);
                streams = new KafkaStreams(topology, settings(words[1], words[5]));
                streams.start();
            } else {
                streams.close();
                streams.cleanUp();
                streams = null;
                // The next run does not pay for this one's garbage.
                System.gc();
            }
        }
    }

    /** On the Processor API, which costs less than the DSL. The driver has made the topic NAME.by-id. */
    private Topology topology(String name, String input, String clean, String quarantine) {
        Duration retention = Dedupe.WINDOW.plus(Dedupe.BUCKET);
        WindowBytesStoreSupplier store = inMemory
                ? Stores.inMemoryWindowStore(Dedupe.STORE, retention, Dedupe.BUCKET, false)
                : Stores.persistentWindowStore(Dedupe.STORE, retention, Dedupe.BUCKET, false);
        // An id is written once, so a cache before the store would only add work.
        var ids = Stores.windowStoreBuilder(store, Serdes.ByteArray(), Serdes.Integer()).withCachingDisabled();
        String byId = name + ".by-id";
        return new Topology()
                .addSource("input", input)
                .addProcessor("screen", () -> new Screen(schema, customers), "input")
                .addSink(Screen.VALID, byId, "screen")
                .addSink(Screen.INVALID, quarantine, "screen")
                .addSource("by-id", byId)
                .addProcessor("dedupe", Dedupe::new, "by-id")
                .addStateStore(ids, "dedupe")
                .addSink(Dedupe.NEW, clean, "dedupe")
                .addSink(Dedupe.KNOWN, quarantine, "dedupe");
    }

    private Properties settings(String name, String commitMs) {
        Properties settings = new Properties();
        settings.put("application.id", name);
        settings.put("bootstrap.servers", brokers);
        settings.put("state.dir", folder + "/streams-state");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", commitMs);
        // A longer wait for records would put the next commit off.
        settings.put("poll.ms", "10");
        settings.put("enable.metrics.push", false);
        settings.put("consumer.max.poll.records", "5000");
        settings.put("buffered.records.per.partition", "20000");
        // As the gate's producer.
        settings.put("producer.linger.ms", "10");
        settings.put("producer.batch.size", "262144");
        settings.put("producer.retry.backoff.ms", "5");
        return settings;
    }
}
