package io.perfd.perfmark;

/** An open window, from {@link Perfmark#window}. */
public final class Window implements AutoCloseable {
    private final Text tag;
    private final long stint;
    private boolean closed;

    Window(Text tag) {
        this.tag = tag;
        stint = tag.send(Native.START, Native.ANY_STINT);
    }

    /**
     * Closes the window; a second call does nothing. On another thread than the one that opened it,
     * or on a carrier where another virtual thread has sent a marker meanwhile, this counts as an
     * unmatched end of "TAG (wrong thread)". So it never closes another thread's window.
     */
    @Override
    public void close() {
        if (closed) {
            return;
        }
        closed = true;
        if (tag.send(Native.END, stint) != stint) {
            tag.onWrongThread().send(Native.END);
        }
    }
}
