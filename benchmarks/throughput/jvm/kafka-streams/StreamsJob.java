import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueBytesStoreSupplier;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.BloomFilter;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * Kafka Streams, exactly once: deduplicates, joins outcomes to impressions, and counts.
 *
 * <p>The input is co-partitioned, and each task keeps partial counts of its own, so nothing is
 * repartitioned. The changelog of those counts is the output.
 */
public final class StreamsJob {
    private static final CountDownLatch ENDED = new CountDownLatch(1);

    public static void main(String[] words) throws InterruptedException {
        Run run = Run.of(words);
        Topology topology = new Topology()
            .addSource("events", run.topics().toArray(String[]::new))
            .addProcessor("attribute", () -> new Attribute(run.events()), "events")
            // Nearly every id is written once, so a record cache would only cost time here.
            .addStateStore(store(Stores.persistentKeyValueStore("decisions")), "attribute")
            .addStateStore(
                store(Stores.inMemoryKeyValueStore("counts")).withCachingEnabled(), "attribute");

        Properties settings = new Properties();
        settings.put("application.id", run.name());
        settings.put("bootstrap.servers", run.address());
        settings.put("state.dir", run.folder());
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 10_000);
        settings.put("producer.transaction.timeout.ms", 120_000);
        settings.put("default.key.serde", Serdes.BytesSerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("statestore.cache.max.bytes", 128 << 20);
        settings.put("rocksdb.config.setter", Tuning.class);
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("buffered.records.per.partition", 10_000);
        settings.put("max.task.idle.ms", -1);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.linger.ms", 200);
        settings.put("producer.compression.type", "lz4");

        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
        ENDED.await();
        streams.close();
        System.out.println("all committed");
    }

    private static StoreBuilder<KeyValueStore<Bytes, byte[]>> store(KeyValueBytesStoreSupplier of) {
        return Stores.keyValueStoreBuilder(of, Serdes.Bytes(), Serdes.ByteArray());
    }

    private static final class Attribute implements Processor<Bytes, byte[], Void, Void> {
        private final long events;
        private ProcessorContext<Void, Void> context;
        private KeyValueStore<Bytes, byte[]> decisions, counts;

        Attribute(long events) {
            this.events = events;
        }

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            this.context = context;
            decisions = context.getStateStore("decisions");
            counts = context.getStateStore("counts");
        }

        @Override
        public void process(Record<Bytes, byte[]> record) {
            Event event = Event.parse(context.recordMetadata().get().topic(), record.value());
            byte[] before = decisions.get(record.key()), after = Decision.add(before, event);
            if (after != null) {
                decisions.put(record.key(), after);
                int kinds = Decision.newlyCounted(before, after);
                if (kinds != 0) {
                    Bytes cell = Bytes.wrap(Decision.cell(after));
                    counts.put(cell, Decision.tally(counts.get(cell), kinds));
                }
            }
            if (Run.countEvent() == events) {
                ENDED.countDown();
            }
        }
    }

    /** Most look-ups miss, which bloom filters answer, in the write buffer as on disk. */
    public static final class Tuning implements RocksDBConfigSetter {
        private static final LRUCache CACHE = new LRUCache(256 << 20);
        private final BloomFilter filter = new BloomFilter(10);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(CACHE).setFilterPolicy(filter));
            options.setWriteBufferSize(64 << 20);
            options.setMemtablePrefixBloomSizeRatio(0.02);
            options.setMemtableWholeKeyFiltering(true);
            options.setCompressionType(CompressionType.NO_COMPRESSION);
        }

        @Override
        public void close(String store, Options options) {
            filter.close();
        }
    }
}
