import java.nio.ByteBuffer;
import java.time.Duration;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.WindowStore;

/**
 * Lets the first record of each id pass.
 *
 * <p>A retry keeps its event time, so one lookup in that time's bucket finds it. A scan of the whole window would
 * also catch an id that is reused with another time, as the gate does, but would cost far more.
 */
final class Dedupe extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    static final String NEW = "new";
    static final String KNOWN = "known";
    static final String STORE = "ids";
    static final Duration WINDOW = Duration.ofHours(24);
    static final Duration BUCKET = Duration.ofHours(1);

    private WindowStore<byte[], Integer> fingerprints;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        super.init(context);
        fingerprints = context.getStateStore(STORE);
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        ByteBuffer handed = ByteBuffer.wrap(record.value());
        long time = handed.getLong();
        int fingerprint = handed.getInt();
        byte[] key = new byte[handed.getInt()];
        byte[] value = new byte[handed.remaining() - key.length];
        handed.get(key).get(value);
        var original = new Record<>(key, value, record.timestamp(), record.headers());

        long bucket = time - time % BUCKET.toMillis();
        Integer first = fingerprints.fetch(record.key(), bucket);
        if (first != null) {
            context().forward(Screen.quarantined(original, first == fingerprint ? "duplicate" : "conflict"), KNOWN);
        } else if (time < context().currentStreamTimeMs() - WINDOW.toMillis()) {
            context().forward(Screen.quarantined(original, "too_late"), KNOWN);
        } else {
            fingerprints.put(record.key(), fingerprint, bucket);
            context().forward(original, NEW);
        }
    }
}
