import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.state.rocksdb.RocksDBOptionsFactory;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.rocksdb.ColumnFamilyOptions;
import org.rocksdb.DBOptions;

/**
 * Flink in one process, exactly once: deduplicates, joins outcomes to impressions, and counts.
 *
 * <p>The input is taken as keyed, so the whole job is one chain with no shuffle. Counts are kept in
 * operator state, and those that changed are sent with each checkpoint.
 */
public final class FlinkJob {
    public static void main(String[] words) throws Exception {
        Run run = Run.of(words);
        var flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings(run));
        KafkaSource<Event> source = KafkaSource.<Event>builder()
            .setBootstrapServers(run.address())
            .setTopics(run.topics())
            .setGroupId(run.name())
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setDeserializer(new Parser())
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "10000")
            .setProperty("register.consumer.metrics", "false")
            .build();
        String topic = run.name() + "-counts";
        KafkaSink<Tuple2<String, byte[]>> sink = KafkaSink.<Tuple2<String, byte[]>>builder()
            .setBootstrapServers(run.address())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(run.name())
            .setProperty("transaction.timeout.ms", "600000")
            .setProperty("batch.size", "524288")
            .setProperty("linger.ms", "200")
            .setProperty("compression.type", "lz4")
            .setRecordSerializer((cell, context, ts) ->
                new ProducerRecord<>(topic, cell.f0.getBytes(StandardCharsets.UTF_8), cell.f1))
            .build();

        DataStream<Event> events = flink.fromSource(source, WatermarkStrategy.noWatermarks(), "in");
        DataStreamUtils.reinterpretAsKeyedStream(events, event -> event.id, Types.STRING)
            .transform("attribute", Attribute.COUNTS, new Attribute())
            .sinkTo(sink);
        flink.execute();
        System.out.println("all committed");
    }

    private static Configuration settings(Run run) {
        Map<String, String> settings = new HashMap<>();
        for (String role : new String[] {"jobmanager", "taskmanager"}) {
            settings.put(role + ".bind-host", "127.0.0.1");
        }
        settings.put("rest.bind-address", "127.0.0.1");
        settings.put("rest.bind-port", "0");
        settings.put("io.tmp.dirs", run.folder());
        settings.put("restart-strategy.type", "none");
        settings.put("heartbeat.timeout", "10 min");
        settings.put("pipeline.object-reuse", "true");
        settings.put("execution.checkpointing.interval", "10 s");
        settings.put("execution.checkpointing.min-pause", "10 s");
        settings.put("execution.checkpointing.incremental", "true");
        settings.put("execution.checkpointing.dir", "file://" + run.folder() + "/checkpoints");
        settings.put("state.backend.type", System.getProperty("state"));
        settings.put("state.backend.rocksdb.memory.managed", "false");
        settings.put("state.backend.rocksdb.use-bloom-filter", "true");
        settings.put("state.backend.rocksdb.block.cache-size", "256 mb");
        settings.put("state.backend.rocksdb.writebuffer.size", "64 mb");
        settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
        settings.put("state.backend.rocksdb.compaction.style", "UNIVERSAL");
        settings.put("state.backend.rocksdb.options-factory", Tuning.class.getName());
        return Configuration.fromMap(settings);
    }

    /** Most look-ups miss, which a bloom filter answers in the write buffer too. */
    public static final class Tuning implements RocksDBOptionsFactory {
        @Override
        public DBOptions createDBOptions(DBOptions options, Collection<AutoCloseable> open) {
            return options;
        }

        @Override
        public ColumnFamilyOptions createColumnOptions(
                ColumnFamilyOptions options, Collection<AutoCloseable> open) {
            return options.setMemtablePrefixBloomSizeRatio(0.02).setMemtableWholeKeyFiltering(true);
        }
    }

    private static final class Parser implements KafkaRecordDeserializationSchema<Event> {
        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Event> out) {
            out.collect(Event.parse(record.topic(), record.value()));
        }

        @Override
        public TypeInformation<Event> getProducedType() {
            return Types.POJO(Event.class);
        }
    }

    private static final class Attribute extends AbstractStreamOperator<Tuple2<String, byte[]>>
            implements OneInputStreamOperator<Event, Tuple2<String, byte[]>> {
        @SuppressWarnings("unchecked")
        static final TypeInformation<byte[]> BYTES =
            (TypeInformation<byte[]>) Types.PRIMITIVE_ARRAY(Types.BYTE);
        static final TypeInformation<Tuple2<String, byte[]>> COUNTS =
            Types.TUPLE(Types.STRING, BYTES);

        private final Map<String, byte[]> counts = new HashMap<>(), sent = new HashMap<>();
        private transient ValueState<byte[]> decision;
        private transient ListState<Tuple2<String, byte[]>> saved;

        @Override
        public void initializeState(StateInitializationContext context) throws Exception {
            decision = context.getKeyedStateStore()
                .getState(new ValueStateDescriptor<>("decision", BYTES));
            saved = context.getOperatorStateStore()
                .getListState(new ListStateDescriptor<>("counts", COUNTS));
            saved.get().forEach(cell -> counts.put(cell.f0, cell.f1));
        }

        @Override
        public void processElement(StreamRecord<Event> record) throws Exception {
            Event event = record.getValue();
            byte[] before = decision.value(), after = Decision.add(before, event);
            if (after != null) {
                decision.update(after);
                int kinds = Decision.newlyCounted(before, after);
                if (kinds != 0) {
                    String cell = event.cell != null
                        ? event.cell
                        : new String(Decision.cell(after), StandardCharsets.UTF_8);
                    counts.compute(cell, (key, sums) -> Decision.tally(sums, kinds));
                }
            }
            Run.countEvent();
        }

        @Override
        public void prepareSnapshotPreBarrier(long checkpoint) {
            finish();
        }

        @Override
        public void finish() {
            counts.forEach((cell, sums) -> {
                if (sent.put(cell, sums) != sums) {
                    output.collect(new StreamRecord<>(Tuple2.of(cell, sums)));
                }
            });
        }

        @Override
        public void snapshotState(StateSnapshotContext context) throws Exception {
            saved.update(
                counts.entrySet().stream().map(it -> Tuple2.of(it.getKey(), it.getValue())).toList());
        }
    }
}
