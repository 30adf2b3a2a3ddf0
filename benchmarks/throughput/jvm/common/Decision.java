import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** What is known of one id, packed in bytes: the time of each kind of event, then the cell. */
final class Decision {
    private static final long DAY_MS = 86_400_000, SKEW_MS = 300_000;
    private static final int TIMES = 3 * Long.BYTES;

    private Decision() {}

    /** The state with this event in it, or null if it is a duplicate. Any order will do. */
    static byte[] add(byte[] state, Event event) {
        if (state != null && time(state, event.kind) != 0) {
            return null;
        }
        byte[] before = state == null ? new byte[TIMES] : state;
        byte[] cell = event.cell == null ? new byte[0] : event.cell.getBytes(StandardCharsets.UTF_8);
        byte[] after = Arrays.copyOf(before, before.length + cell.length);
        System.arraycopy(cell, 0, after, before.length, cell.length);
        ByteBuffer.wrap(after).putLong(event.kind * Long.BYTES, event.ts);
        return after;
    }

    /** A bit for each kind of event that counts now and did not before. */
    static int newlyCounted(byte[] before, byte[] after) {
        return counted(after) & ~counted(before);
    }

    static byte[] cell(byte[] state) {
        return Arrays.copyOfRange(state, TIMES, state.length);
    }

    /** A cell's three counts, raised by `newlyCounted`. */
    static byte[] tally(byte[] counts, int kinds) {
        ByteBuffer sums = ByteBuffer.wrap(counts == null ? new byte[TIMES] : counts.clone());
        for (int kind = 0; kind < 3; kind++) {
            sums.putLong(kind * Long.BYTES, sums.getLong(kind * Long.BYTES) + (kinds >> kind & 1));
        }
        return sums.array();
    }

    private static int counted(byte[] state) {
        if (state == null || time(state, 0) == 0) {
            return 0;
        }
        boolean clicked = within(state, 1, DAY_MS);
        return 1 | (clicked ? 2 : 0) | (within(state, 2, clicked ? 7 * DAY_MS : DAY_MS) ? 4 : 0);
    }

    private static boolean within(byte[] state, int kind, long windowMs) {
        long delayMs = time(state, kind) - time(state, 0);
        return -SKEW_MS <= delayMs && delayMs <= windowMs;
    }

    private static long time(byte[] state, int kind) {
        return ByteBuffer.wrap(state).getLong(kind * Long.BYTES);
    }
}
