package io.perfd.perfmark;

/** The functions of libperfmark_jni.so, to be called only if LOAD_ERROR is null. */
final class Native {
    static final int START = 0;
    static final int END = 1;
    static final int POINT = 2;
    static final int LABEL = 3;
    static final long ANY_STINT = 0;
    static final String LOAD_ERROR = load();

    private Native() {
    }

    private static String load() {
        try {
            System.loadLibrary("perfmark_jni");
            return null;
        } catch (UnsatisfiedLinkError | SecurityException | IllegalCallerException error) {
            return error.toString();
        }
    }

    /**
     * Sends a marker if the current stint is the given one, and returns the current stint: the
     * number of a run of markers that one Java thread sends on one OS thread. A platform thread has
     * one stint. A virtual thread's ends when another sends a marker on its carrier.
     */
    static native long mark(int marker, long thread, long stint, long address);

    static native long markBytes(int marker, long thread, long stint, byte[] text);

    /** The address of a copy that is never freed, or 0 if there is no memory. */
    static native long keep(byte[] text);
}
