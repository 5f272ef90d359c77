# One job for each prefix, with a name that starts with stream-app.
# Gauges move between workers, so every rule about one drops `instance`: a rebalance resets no timer.
groups:
  - name: stream-app
    rules:
      - alert: StreamAppNotServing
        expr: max by (job) (stream_app_serving or up{job=~"stream-app.*"} * 0) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker of {{ $labels.job }} is serving, so visitors get no arms. Read the workers' logs.

      - alert: StreamAppAbsent
        expr: absent(up{job=~"stream-app.*"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus finds no worker to scrape.

      - alert: StreamAppWorkerDown
        expr: up{job=~"stream-app.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} is down, or refuses the API token of Prometheus.

      - alert: StreamAppWorkerRestarting
        expr: changes(process_start_time_seconds{job=~"stream-app.*"}[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.instance }} keeps exiting. The last line of each log says why.

      - alert: StreamAppFallingBehind
        expr: sum by (job, topic) (max by (job, topic, partition) (stream_app_consumer_lag_records)) > 100000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 100,000 records wait in {{ $labels.topic }}. Add workers, up to one a partition.

      - alert: StreamAppSlowAssignments
        expr: histogram_quantile(0.99, sum by (job, le) (rate(stream_app_assignment_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of assignments take more than a second. Check the workers' CPU, and Kafka.

      - alert: StreamAppRejectingEvents
        expr: |
          sum by (job, reason) (rate(stream_app_rejected_total[5m]))
            > on (job) group_left
          0.01 * (sum by (job) (rate(stream_app_assignment_latency_seconds_count[5m])))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Events are rejected as {{ $labels.reason }}, over one for every 100 visits. Run `stream-app tail rejected`.

      - alert: StreamAppExperimentUnhealthy
        expr: max by (job, experiment, kind) (stream_app_health_alert) == 1
        for: 1m
        keep_firing_for: 5m # nobody exports it while the learner changes workers
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.experiment }} has the health alert {{ $labels.kind }}. Run `stream-app status` before you trust its verdict."

      - alert: StreamAppWebhookFailing
        expr: sum by (job) (rate(stream_app_webhook_deliveries_total{result="failed"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The webhook keeps failing, so verdicts are not reaching it. The workers' logs say why.

      - alert: StreamAppWebhookSkipped
        expr: sum by (job) (increase(stream_app_webhook_deliveries_total{result="skipped"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: The webhook refused an alert, which will not be sent again. Run `stream-app tail alerts`.
