import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** The arguments that the benchmark passes, and the progress that it reads. */
record Run(String address, String prefix, String name, String folder, long events) {
    private static final AtomicLong READ = new AtomicLong();

    static Run of(String[] words) {
        return new Run(words[0], words[1], words[2], words[3], Long.parseLong(words[5]));
    }

    List<String> topics() {
        return Arrays.stream(Event.KINDS).map(kind -> prefix + "." + kind).toList();
    }

    static long countEvent() {
        long read = READ.incrementAndGet();
        if (read % 10_000 == 0) {
            System.out.println("progress " + read);
        }
        return read;
    }
}
