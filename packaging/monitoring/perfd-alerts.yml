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
