# Prometheus rules for the series of `perfctl metrics`. The thresholds are a starting point.
groups:
  - name: perfd
    rules:
      - alert: PerfdWindowSlower
        # Twice the p99 of the hour before is well past the error of the buckets. The last part
        # asks for 100 windows in each of the two periods.
        expr: |
          histogram_quantile(0.99,
            sum by (service, tag, le) (rate(perfd_window_wall_seconds_bucket[5m])))
          > 2 * histogram_quantile(0.99,
            sum by (service, tag, le) (rate(perfd_window_wall_seconds_bucket[1h] offset 1h)))
          and sum by (service, tag) (increase(perfd_window_wall_seconds_count[5m])) >= 100
          and sum by (service, tag) (increase(perfd_window_wall_seconds_count[1h] offset 1h)) >= 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The p99 of {{ $labels.tag }} in {{ $labels.service }} has doubled.
          description: It is {{ $value | humanizeDuration }}, over twice that of an hour ago.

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
        expr: rate(perfd_covered_seconds_total[15m]) / rate(perfd_traced_seconds_total[15m]) < 0.5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: perfd traces {{ $labels.service }} for {{ $value | humanizePercentage }} of the time.
          description: Its percentiles are biased low. Use fewer markers, or raise max-overhead.
