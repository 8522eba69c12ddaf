# Prometheus rules for the series of `perfctl metrics`. The thresholds are a starting point.
groups:
  - name: perfd
    rules:
      - alert: PerfdWindowSlower
        # Twice the p99 of the hour before is well past the error of the buckets. The next parts
        # ask for 100 windows in each of the two periods. Bursts bias a p99 low, so the last part
        # leaves out a service whose coverage has risen since.
        expr: |
          histogram_quantile(0.99,
            sum by (service, tag, le) (rate(perfd_window_wall_seconds_bucket[5m])))
          > 2 * histogram_quantile(0.99,
            sum by (service, tag, le) (rate(perfd_window_wall_seconds_bucket[1h] offset 1h)))
          and sum by (service, tag) (increase(perfd_window_wall_seconds_count[5m])) >= 100
          and sum by (service, tag) (increase(perfd_window_wall_seconds_count[1h] offset 1h)) >= 100
          unless on (service)
            sum by (service) (rate(perfd_covered_seconds_total[5m]))
            / sum by (service) (rate(perfd_traced_seconds_total[5m]))
            > 1.1 * sum by (service) (rate(perfd_covered_seconds_total[1h] offset 1h))
            / sum by (service) (rate(perfd_traced_seconds_total[1h] offset 1h))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The p99 of {{ $labels.tag }} in {{ $labels.service }} has doubled.
          description: It is {{ $value | humanizeDuration }}, over twice that of an hour ago.

      - alert: PerfdWindowCostlier
        # Work that is forked can double and leave the wall time as it was. The conditions are those
        # of the alert above.
        expr: |
          sum by (service, tag) (rate(perfd_window_cpu_with_forks_seconds_sum[5m]))
          / sum by (service, tag) (rate(perfd_window_cpu_with_forks_seconds_count[5m]))
          > 2 * sum by (service, tag) (rate(perfd_window_cpu_with_forks_seconds_sum[1h] offset 1h))
          / sum by (service, tag) (rate(perfd_window_cpu_with_forks_seconds_count[1h] offset 1h))
          and sum by (service, tag) (increase(perfd_window_cpu_with_forks_seconds_count[5m])) >= 100
          and sum by (service, tag)
            (increase(perfd_window_cpu_with_forks_seconds_count[1h] offset 1h)) >= 100
          unless on (service)
            sum by (service) (rate(perfd_covered_seconds_total[5m]))
            / sum by (service) (rate(perfd_traced_seconds_total[5m]))
            > 1.1 * sum by (service) (rate(perfd_covered_seconds_total[1h] offset 1h))
            / sum by (service) (rate(perfd_traced_seconds_total[1h] offset 1h))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The CPU time of {{ $labels.tag }} in {{ $labels.service }} has doubled.
          description: >-
            With its forks, a window takes {{ $value | humanizeDuration }}, over twice that of an
            hour ago.

      - alert: PerfdRequestsFailing
        # The second part keeps a stray failure of a quiet route from being a large share.
        expr: |
          sum by (service, tag) (rate(perfd_http_responses_total{class="5xx"}[5m]))
          / sum by (service, tag) (rate(perfd_http_responses_total[5m])) > 0.01
          and sum by (service, tag) (increase(perfd_http_responses_total{class="5xx"}[5m])) >= 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Requests for {{ $labels.tag }} in {{ $labels.service }} fail.
          description: '{{ $value | humanizePercentage }} of its responses have a status of 5xx.'

      - alert: PerfdWindowStuck
        # A long poll is told from a hang by the windows of its tag that have closed. These are
        # counted since perfd started, since no rate is left once all of them hang. The histogram
        # ends at 1,000 s, so a tag that usually reaches that has no age that is too high.
        expr: |
          perfd_oldest_open_window_seconds > 60
          unless perfd_oldest_open_window_seconds
            < 3 * histogram_quantile(0.99, perfd_window_wall_seconds_bucket)
          unless histogram_quantile(0.99, perfd_window_wall_seconds_bucket) >= 1000
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.tag }} in {{ $labels.service }} is stuck.'
          description: >-
            A window has been open for {{ $value | humanizeDuration }}. On {{ $labels.instance }},
            `perfctl top` gives the pid, and `perfctl dump --pid N` shows what it waits for.

      - alert: PerfdHeapGrowing
        # Floors ignore a sawtooth. It takes two rises, which a warm-up of under an hour does not
        # keep up. They may be far apart, since the figure moves only at major collections, which a
        # leak makes rarer. The last part leaves out a restart into a larger build.
        expr: |
          min_over_time(perfd_heap_live_bytes[30m])
            > 1.1 * min_over_time(perfd_heap_live_bytes[30m] offset 2h)
          and min_over_time(perfd_heap_live_bytes[30m] offset 2h)
            > 1.1 * min_over_time(perfd_heap_live_bytes[4h] offset 2h)
          and min_over_time(perfd_heap_live_bytes[30m])
            > 32 * 2^20 + min_over_time(perfd_heap_live_bytes[4h] offset 2h)
          and min_over_time(perfd_heap_live_bytes[2h])
            > 0.9 * min_over_time(perfd_heap_live_bytes[30m] offset 2h)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The heap of {{ $labels.service }} keeps growing.
          description: >-
            Its live data has grown for hours, to {{ $value | humanize1024 }}B. On
            {{ $labels.instance }}, `perfctl top` gives the pid, `perfctl heap --pid N` shows what
            the data is, and `perfctl dump --pid N` whether threads pile up.

      - alert: PerfdThreadsLeaking
        # As for the heap, but sooner. A server has a thread for each connection, so the last part
        # leaves out one whose load has grown by at least half as much.
        expr: |
          min_over_time(perfd_live_threads[15m])
            > 1.05 * min_over_time(perfd_live_threads[15m] offset 1h)
          and min_over_time(perfd_live_threads[15m] offset 1h)
            > 1.05 * min_over_time(perfd_live_threads[1h] offset 1h)
          and min_over_time(perfd_live_threads[15m])
            > 100 + min_over_time(perfd_live_threads[1h] offset 1h)
          and min_over_time(perfd_live_threads[1h])
            > 0.9 * min_over_time(perfd_live_threads[15m] offset 1h)
          unless
            sum without (tag) (rate(perfd_window_wall_seconds_count[30m]))
            / sum without (tag) (rate(perfd_window_wall_seconds_count[30m] offset 1h))
            > (1 + min_over_time(perfd_live_threads[15m])
              / min_over_time(perfd_live_threads[15m] offset 1h)) / 2
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }} leaks threads.'
          description: >-
            They have grown for over an hour, to {{ $value | humanize }} in one process. On
            {{ $labels.instance }}, `perfctl top` gives the pid, and `perfctl dump --pid N` groups
            them by what they wait for.

      - alert: PerfdPausesLong
        # increase() extrapolates, so two pauses read as a little over 2.
        expr: |
          sum without (collection) (
            increase(perfd_gc_pause_seconds_count[15m])
            - ignoring (le) increase(perfd_gc_pause_seconds_bucket{le="0.5"}[15m])) > 2.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The garbage collector keeps stopping {{ $labels.service }} for over 0.5 s.
          description: >-
            It did so about {{ $value | printf "%.0f" }} times in 15 minutes. On
            {{ $labels.instance }}, `perfctl threads --pid N` shows the pauses and the live data,
            and `perfctl dump --pid N` the threads, one of which may be slow to stop.

      - alert: PerfdMarkersLost
        expr: |
          rate(perfd_lost_markers_total[5m])
          / (rate(perfd_markers_total[5m]) + rate(perfd_lost_markers_total[5m])) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: perfd loses {{ $value | humanizePercentage }} of the markers of {{ $labels.service }}.
          description: The windows that they touch are missing from the figures.

      - alert: PerfdCoverageLow
        expr: rate(perfd_covered_seconds_total[15m]) / rate(perfd_traced_seconds_total[15m]) < 0.99
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: perfd traces {{ $labels.service }} for {{ $value | humanizePercentage }} of the time.
          description: >-
            Its counts are too low, and so are its percentiles. Use fewer markers, or raise
            max-overhead.

      - alert: PerfdWindowsEvicted
        expr: rate(perfd_evicted_windows_total[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: perfd drops windows of {{ $labels.service }}, as too many are open at once.
          description: Its longest windows are missing from the figures, or never end.
