(ns marked
  "The commands of tests/e2e/test_jvm.py, in the line protocol of
  tests/e2e/harness/workload.py."
  (:require [clojure.string :as string]
            [perfmark.core :as perfmark])
  (:import (java.io BufferedReader)
           (java.lang.management ManagementFactory)
           (java.nio.file Files Paths)))

(defn- cpu-ns ^long []
  (.getCurrentThreadCpuTime (ManagementFactory/getThreadMXBean)))

(defn- thread-id []
  (-> (Paths/get "/proc/thread-self" (make-array String 0))
      Files/readSymbolicLink
      .getFileName))

(defn collatz-steps [start]
  (loop [n (long start) steps 0]
    (cond
      (== n 1) steps
      (zero? (bit-and n 1)) (recur (bit-shift-right n 1) (inc steps))
      :else (recur (inc (* 3 n)) (inc steps)))))

(defn sum-of-squares [limit]
  (loop [n (long limit) sum 0]
    (if (zero? n) sum (recur (dec n) (rem (+ sum (* n n)) 1000003)))))

(defn burn [work duration-us]
  (let [first-ns (cpu-ns)]
    (while (< (- (cpu-ns) first-ns) (* 1000 duration-us))
      (dotimes [_ 200] (work 837799)))
    (- (cpu-ns) first-ns)))

(defn- work [number windows duration-us]
  (perfmark/label (str "worker " number))
  (let [job #(perfmark/window :job
               (let [first-ns (cpu-ns)]
                 (burn collatz-steps duration-us)
                 (Thread/sleep 1)
                 (- (cpu-ns) first-ns)))
        spent (reduce + (repeatedly windows job))]
    (format "{\"id\": %s, \"cpu_ns\": %d}" (thread-id) spent)))

(defn spin [threads windows duration-us]
  (let [tasks (mapv #(future (work % windows duration-us)) (range threads))]
    (str "[" (string/join ", " (map deref tasks)) "]")))

(defn exits []
  (doseq [tag [:db/query 'symbol 42 nil (reify Object (toString [_] (throw (Exception.))))]]
    (perfmark/window tag (perfmark/point tag)))
  (try
    (perfmark/window "outer" (perfmark/window "throw" (throw (ex-info "thrown" {}))))
    (catch Exception thrown (pr-str (ex-message thrown)))))

(defn lazy [duration-us]
  (first (perfmark/window "lazy" (lazy-seq [(burn collatz-steps duration-us)]))))

(defn turn
  "One function inside a window, and another outside."
  []
  (perfmark/window "collatz" (burn collatz-steps 20000))
  (burn (fn [_] (sum-of-squares 1000)) 20000))

(defn turns [count]
  (dotimes [_ count] (turn))
  count)

(defn load-error []
  (some-> (perfmark/load-error) pr-str))

(defn -main []
  (perfmark/load-error)
  (burn collatz-steps 1)
  (println "ready")
  (doseq [line (line-seq (BufferedReader. *in*))
          :let [[command & words] (string/split line #" ")
                function (ns-resolve 'marked (symbol (string/replace command "_" "-")))]]
    (println (or (apply function (map parse-long words)) "null")))
  (shutdown-agents))
