package io.perfd.perfmark;

import java.nio.charset.StandardCharsets;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A tag as libperfmark.so takes it. The first tags are kept in native memory for good, which spares
 * their markers an encoding and a copy.
 */
final class Text {
    private static final int KEPT_MAX = 4096;
    private static final int KEPT_BYTES_MAX = 256;
    private static final ConcurrentHashMap<String, Text> KEPT = new ConcurrentHashMap<>();
    private static final Text NOTHING = new Text(null, 0);

    private final byte[] bytes;
    private final long address;

    private Text(byte[] bytes, long address) {
        this.bytes = bytes;
        this.address = address;
    }

    static Text of(String tag) {
        if (tag == null || Native.LOAD_ERROR != null) {
            return NOTHING;
        }
        Text kept = KEPT.get(tag);
        return kept != null ? kept : encode(tag);
    }

    private static Text encode(String tag) {
        byte[] bytes = tag.replace("\0", "\\0").getBytes(StandardCharsets.UTF_8);
        if (bytes.length > KEPT_BYTES_MAX || KEPT.size() >= KEPT_MAX) {
            return new Text(bytes, 0);
        }
        return KEPT.computeIfAbsent(tag, absent -> new Text(bytes, Native.keep(bytes)));
    }

    Text onWrongThread() {
        return of(new String(bytes, StandardCharsets.UTF_8) + " (wrong thread)");
    }

    void send(int marker) {
        send(marker, Native.ANY_STINT);
    }

    /** As {@link Native#mark}. */
    long send(int marker, long stint) {
        long thread = Thread.currentThread().getId();
        if (address != 0) {
            return Native.mark(marker, thread, stint, address);
        }
        return bytes == null ? stint : Native.markBytes(marker, thread, stint, bytes);
    }
}
