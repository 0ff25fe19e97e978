groups:
  - name: feedsift
    rules:
      - alert: FeedsiftNoWorker
        expr: absent(feedsift_lag)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No worker holds a partition. Run `feedsift doctor`." }
      - alert: FeedsiftStalled
        expr: feedsift_in_flight > 0 unless on (instance) rate(feedsift_stage_seconds_count{stage="write"}[5m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "A worker holds posts and finishes none. Its log names the service that it waits for." }
      - alert: FeedsiftFallingBehind
        expr: sum(feedsift_lag) > 1000 and sum(feedsift_lag) > 300 * sum(rate(feedsift_verdicts_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "More than five minutes of posts are waiting. Add workers or Triton capacity." }
      - alert: FeedsiftDeadLetterFlood
        expr: max(feedsift_dead_letter_flood) == 1
        labels: { severity: critical }
        annotations: { summary: "A worker wrote 100 dead letters in a minute. See `feedsift dead-letters list`." }
      # A worker may count these as it starts, before the first scrape, where `increase` sees nothing.
      - alert: FeedsiftRecordsSkipped
        expr: |
          increase(feedsift_skipped_records_total[1h]) > 0
            or (feedsift_skipped_records_total > 0 unless feedsift_skipped_records_total offset 1h)
        labels: { severity: critical }
        annotations: { summary: "Kafka deleted posts before they were read. Keep the posts topic for longer." }
      - alert: FeedsiftPostsCrash
        expr: |
          increase(feedsift_crashes_total[1h]) > 0
            or (feedsift_crashes_total > 0 unless feedsift_crashes_total offset 1h)
        labels: { severity: warning }
        annotations: { summary: "A post tripped a bug, and is a dead letter. The worker's log has the traceback." }
      - alert: FeedsiftMiskeyedRecords
        expr: sum(rate(feedsift_miskeyed_records_total[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Some records are not keyed by their post's id, so edits and deletions can be lost." }
      - alert: FeedsiftImagesUnavailable
        expr: |
          sum(rate(feedsift_images_total{status="unavailable"}[15m]))
            > 0.2 * sum(rate(feedsift_images_total{status!~"none|not_needed"}[15m]))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A fifth of the image fetches fail. Run `feedsift rescore` when the host is back." }
      - alert: FeedsiftRulesRefused
        expr: max(feedsift_rules_outdated) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The changed rules have a mistake, and no worker can start with them. Its log names it." }
      - alert: FeedsiftRuleFailing
        expr: sum by (rule) (rate(feedsift_rule_failures_total[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A rule fails on some posts, and is skipped for those." }
      - alert: FeedsiftActionsWaiting
        expr: |
          max by (target) (feedsift_act_waiting) > 0
            unless sum by (target) (rate(feedsift_act_deliveries_total{result="delivered"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A target takes nothing. The log of `act` says why." }
      - alert: FeedsiftActionsFailed
        expr: max by (target) (feedsift_act_failed) > 0
        labels: { severity: warning }
        annotations: { summary: "Deliveries were given up. See `feedsift act failed` and `feedsift act retry`." }
      - alert: FeedsiftActStalled
        expr: |
          sum(rate(feedsift_verdicts_total[10m])) > 0 and count(max_over_time(feedsift_act_read_total[1d])) > 0
            unless sum(rate(feedsift_act_read_total[10m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Verdicts are written, and `act` reads none." }
      - record: feedsift:flagged_share:1h
        expr: |
          (sum(rate(feedsift_verdicts_total{action="flag"}[1h])) or vector(0))
            / (sum(rate(feedsift_verdicts_total[1h])) > 0.25)
      - alert: FeedsiftFlaggedShareDrift
        expr: |
          abs(ln(
            (feedsift:flagged_share:1h + 0.002)
              / (avg_over_time(feedsift:flagged_share:1h[1d] offset 2h) + 0.002)
          )) > 0.69
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "The share of flagged posts has doubled or halved. The traffic or the model has changed." }
