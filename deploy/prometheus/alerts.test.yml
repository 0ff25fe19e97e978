# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      # 2% are flagged for six hours, and then 10%.
      - { series: 'feedsift_verdicts_total{action="allow"}', values: "0+98x360 35370+90x120" }
      - { series: 'feedsift_verdicts_total{action="flag"}', values: "0+2x360 730+10x120" }
      - { series: 'feedsift_in_flight{instance="a"}', values: "5+0x480" }
      - { series: 'feedsift_stage_seconds_count{instance="a",stage="write"}', values: "0+100x400 40000+0x80" }
      # This worker skips records before it is first scraped.
      - { series: 'feedsift_skipped_records_total{instance="a"}', values: "_x10 17+0x400" }
    alert_rule_test:
      - eval_time: 15m
        alertname: FeedsiftRecordsSkipped
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "Kafka deleted posts before they were read. Keep the posts topic for longer." }
      - { eval_time: 100m, alertname: FeedsiftRecordsSkipped, exp_alerts: [] }
      - { eval_time: 350m, alertname: FeedsiftFlaggedShareDrift, exp_alerts: [] }
      - eval_time: 450m
        alertname: FeedsiftFlaggedShareDrift
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The share of flagged posts has doubled or halved. The traffic or the model has changed." }
      - { eval_time: 350m, alertname: FeedsiftStalled, exp_alerts: [] }
      - eval_time: 420m
        alertname: FeedsiftStalled
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "A worker holds posts and finishes none. Its log names the service that it waits for." }
