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
      # A target goes down after an hour, and `act` dies after two.
      - { series: 'feedsift_act_read_total', values: "0+100x120 stale" }
      - { series: 'feedsift_act_waiting{target="hook"}', values: "1+0x60 2+1x59 stale" }
      - { series: 'feedsift_act_deliveries_total{target="hook",result="delivered"}', values: "0+1x60 60+0x59 stale" }
    alert_rule_test:
      - { eval_time: 55m, alertname: FeedsiftActionsWaiting, exp_alerts: [] }
      - eval_time: 100m
        alertname: FeedsiftActionsWaiting
        exp_alerts:
          - exp_labels: { severity: warning, target: hook }
            exp_annotations: { summary: "A target takes nothing. The log of `act` says why." }
      - { eval_time: 100m, alertname: FeedsiftActStalled, exp_alerts: [] }
      - eval_time: 150m
        alertname: FeedsiftActStalled
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Verdicts are written, and `act` reads none." }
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
