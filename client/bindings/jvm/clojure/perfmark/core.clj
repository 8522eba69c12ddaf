(ns perfmark.core
  "Markers for perfctl. A tag is a string or a keyword; anything else goes by
  its `str`, and nil marks nothing."
  (:import (io.perfd.perfmark Perfmark Window)))

(defn- text
  ^String [tag]
  (cond
    (or (string? tag) (nil? tag)) tag
    (keyword? tag) (str (symbol tag))
    :else (try (str tag) (catch Exception _ "(unprintable)"))))

(defn open-window
  "Opens a window on this OS thread, and returns it for `with-open`."
  ^io.perfd.perfmark.Window [tag]
  (Perfmark/window (text tag)))

(defmacro window
  "Evaluates body in a window, which closes however body is left. A lazy
  sequence that body returns does its work outside: force it with `doall`."
  [tag & body]
  `(with-open [^Window window# (open-window ~tag)]
     ~@body))

(defn point
  "Counts an event."
  [tag]
  (Perfmark/point (text tag)))

(defn label
  "Names this OS thread in reports."
  [thread-label]
  (Perfmark/label (text thread-label)))

(defn load-error
  "Why the markers do nothing for want of a library, or nil."
  []
  (.orElse (Perfmark/loadError) nil))
