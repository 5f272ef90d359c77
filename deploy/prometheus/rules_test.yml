# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]

tests:
  - name: one worker dies, and later the other stops serving
    interval: 1m
    input_series:
      - series: 'up{job="stream-app",instance="a"}'
        values: 1x9 0x30
      - series: 'up{job="stream-app",instance="b"}'
        values: 1x40
      - series: 'stream_app_serving{job="stream-app",instance="a"}'
        values: 1x9 stale
      - series: 'stream_app_serving{job="stream-app",instance="b"}'
        values: 1x19 0x20
    alert_rule_test:
      - { alertname: StreamAppWorkerDown, eval_time: 14m, exp_alerts: [] }
      - alertname: StreamAppWorkerDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app, instance: a }
            exp_annotations:
              summary: Worker a is down, or refuses the API token of Prometheus.
      - { alertname: StreamAppNotServing, eval_time: 24m, exp_alerts: [] }
      - alertname: StreamAppNotServing
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: critical, job: stream-app }
            exp_annotations:
              summary: No worker of stream-app is serving, so visitors get no arms. Read the workers' logs.
      - { alertname: StreamAppAbsent, eval_time: 26m, exp_alerts: [] }

  - name: every worker is down, and then gone
    interval: 1m
    input_series:
      - series: 'up{job="stream-app",instance="a"}'
        values: 0x9 stale
    alert_rule_test:
      - alertname: StreamAppNotServing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: stream-app }
            exp_annotations:
              summary: No worker of stream-app is serving, so visitors get no arms. Read the workers' logs.
      - alertname: StreamAppAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus finds no worker to scrape.

  - name: one restart is a deployment, and three are a loop
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="stream-app",instance="a"}'
        values: 1x4 2x4 3x4 4x4
      - series: 'process_start_time_seconds{job="stream-app",instance="b"}'
        values: 1x4 2x14
    alert_rule_test:
      - alertname: StreamAppWorkerRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app, instance: a }
            exp_annotations:
              summary: Worker a keeps exiting. The last line of each log says why.

  - name: lag counts once, whoever reports it, and its timer survives a rebalance
    interval: 1m
    input_series:
      - series: 'stream_app_consumer_lag_records{job="stream-app",instance="a",topic="ab.visits",partition="0"}'
        values: 200000x5 stale
      - series: 'stream_app_consumer_lag_records{job="stream-app",instance="b",topic="ab.visits",partition="0"}'
        values: _x5 200000x10
      - series: 'stream_app_consumer_lag_records{job="stream-app",instance="a",topic="ab.rewards",partition="0"}'
        values: 60000x15
      - series: 'stream_app_consumer_lag_records{job="stream-app",instance="b",topic="ab.rewards",partition="0"}'
        values: 60000x15
    alert_rule_test:
      - { alertname: StreamAppFallingBehind, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamAppFallingBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app, topic: ab.visits }
            exp_annotations:
              summary: Over 100,000 records wait in ab.visits. Add workers, up to one a partition.

  - name: assignments are quick, and then slow
    interval: 1m
    input_series:
      - series: 'stream_app_assignment_latency_seconds_bucket{job="stream-app",instance="a",le="1.0"}'
        values: 0+100x20 2090+90x20
      - series: 'stream_app_assignment_latency_seconds_bucket{job="stream-app",instance="a",le="5.0"}'
        values: 0+100x41
      - series: 'stream_app_assignment_latency_seconds_bucket{job="stream-app",instance="a",le="+Inf"}'
        values: 0+100x41
    alert_rule_test:
      - { alertname: StreamAppSlowAssignments, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamAppSlowAssignments
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app }
            exp_annotations:
              summary: Over 1% of assignments take more than a second. Check the workers' CPU, and Kafka.

  - name: a trickle of rejects is normal, and a stream is not
    interval: 1m
    input_series:
      - series: 'stream_app_assignment_latency_seconds_count{job="stream-app",instance="a"}'
        values: 0+1000x20
      - series: 'stream_app_rejected_total{job="stream-app",instance="a",reason="empty"}'
        values: 0+5x20
      - series: 'stream_app_rejected_total{job="stream-app",instance="a",reason="invalid"}'
        values: 0+50x20
    alert_rule_test:
      - alertname: StreamAppRejectingEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app, reason: invalid }
            exp_annotations:
              summary: Events are rejected as invalid, over one for every 100 visits. Run `stream-app tail rejected`.

  - name: a health alert stays up while the learner changes workers, and ends when it clears
    interval: 1m
    input_series:
      - series: 'stream_app_health_alert{job="stream-app",instance="a",experiment="checkout",kind="no_rewards"}'
        values: 0x4 1x4 stale
      - series: 'stream_app_health_alert{job="stream-app",instance="b",experiment="checkout",kind="no_rewards"}'
        values: _x13 1x4 0x10
    alert_rule_test:
      - { alertname: StreamAppExperimentUnhealthy, eval_time: 4m, exp_alerts: [] }
      - alertname: StreamAppExperimentUnhealthy
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app, experiment: checkout, kind: no_rewards }
            exp_annotations:
              summary: checkout has the health alert no_rewards. Run `stream-app status` before you trust its verdict.
      - { alertname: StreamAppExperimentUnhealthy, eval_time: 26m, exp_alerts: [] }

  - name: a webhook that keeps failing or refuses an alert is reported, and one failure is not
    interval: 1m
    input_series:
      - series: 'stream_app_webhook_deliveries_total{job="stream-app",instance="a",result="failed"}'
        values: 0 1x19 2+1x20
      - series: 'stream_app_webhook_deliveries_total{job="stream-app",instance="a",result="skipped"}'
        values: 0x19 1x20
    alert_rule_test:
      - { alertname: StreamAppWebhookFailing, eval_time: 12m, exp_alerts: [] }
      - { alertname: StreamAppWebhookSkipped, eval_time: 12m, exp_alerts: [] }
      - alertname: StreamAppWebhookFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app }
            exp_annotations:
              summary: The webhook keeps failing, so verdicts are not reaching it. The workers' logs say why.
      - alertname: StreamAppWebhookSkipped
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-app }
            exp_annotations:
              summary: The webhook refused an alert, which will not be sent again. Run `stream-app tail alerts`.
