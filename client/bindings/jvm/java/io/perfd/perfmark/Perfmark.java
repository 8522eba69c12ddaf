package io.perfd.perfmark;

import java.util.Optional;

/**
 * Markers for perfctl. A tag is any string, sent as UTF-8 with {@code \0} for a NUL. As in C, a
 * null tag marks nothing.
 *
 * <pre>{@code
 * try (Window window = Perfmark.window("parse")) {
 *     parse(text);
 * }
 * }</pre>
 */
public final class Perfmark {
    private Perfmark() {
    }

    /**
     * Opens a window on this OS thread.
     *
     * @param tag the window's row in reports
     * @return the window, to be closed on the same thread
     */
    public static Window window(String tag) {
        return new Window(Text.of(tag));
    }

    /**
     * Counts an event.
     *
     * @param tag what happened
     */
    public static void point(String tag) {
        Text.of(tag).send(Native.POINT);
    }

    /**
     * Names this OS thread in reports.
     *
     * @param text the name
     */
    public static void label(String text) {
        Text.of(text).send(Native.LABEL);
    }

    /**
     * Tells whether the markers do nothing for want of a library.
     *
     * @return why libperfmark_jni.so or libperfmark.so could not be loaded
     */
    public static Optional<String> loadError() {
        return Optional.ofNullable(Native.LOAD_ERROR);
    }
}
