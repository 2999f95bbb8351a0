# Every replica of the results service reports the same ledger, so rules take the max, never the
# sum. Each alert has an entry in docs/runbook.md, and a test that fires it.
groups:
  - name: fisherline-overview
    rules:
      - alert: FisherlineActNow
        expr: max by (code) (fisherline_concerns{tone="bad"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The overview shows a problem that needs action now: {{ $labels.code }}."
          runbook: docs/runbook.md#{{ $labels.code }}

      - alert: FisherlineLook
        expr: max by (code) (fisherline_concerns{tone="warning",code!="destination_paused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The overview shows a warning: {{ $labels.code }}."
          runbook: docs/runbook.md#{{ $labels.code }}

  - name: fisherline-service
    rules:
      - alert: FisherlineDown
        expr: absent(up{job="fisherline"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of the results service answers.
          runbook: docs/runbook.md#fisherlinedown

      - alert: FisherlineReplicaDown
        expr: up{job="fisherline"} == 0 and on () count(up{job="fisherline"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} does not answer.
          runbook: docs/runbook.md#fisherlinereplicadown

      - alert: FisherlineLedgerDown
        expr: min(fisherline_ledger_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database is unreachable.
          runbook: docs/runbook.md#fisherlineledgerdown

      - alert: FisherlineDiskLow
        expr: min(fisherline_disk_free_bytes / fisherline_disk_size_bytes) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The data disk is over 90% full.
          runbook: docs/runbook.md#fisherlinedisklow

      - alert: FisherlineDiskFull
        expr: min(fisherline_disk_free_bytes - fisherline_disk_reserve_bytes) <= 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: New inputs are rejected because the disk is full.
          runbook: docs/runbook.md#fisherlinediskfull

  - name: fisherline-inputs
    rules:
      - alert: FisherlineFeedsSilent
        expr: time() - max(fisherline_last_input_timestamp_seconds) > 4 * 86400
        labels: {severity: warning}
        annotations:
          summary: No input has arrived for four days.
          runbook: docs/runbook.md#fisherlinefeedssilent

      - alert: FisherlineBatchUnfinished
        expr: >-
          time() - max(fisherline_batch_started_timestamp_seconds) > 6 * 3600
          and max(fisherline_batch_finished) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last batch has run for over six hours.
          runbook: docs/runbook.md#fisherlinebatchunfinished

  - name: fisherline-screening
    rules:
      - alert: FisherlineLongWait
        expr: >-
          max by (kind) (fisherline_oldest_wait_seconds) > 4 * 3600
          and max by (kind) (fisherline_backlog{state="queued"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} case has waited over four hours.
          runbook: docs/runbook.md#fisherlinelongwait

      - alert: FisherlineManyRetries
        expr: max by (kind) (increase(fisherline_retries_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Screening of {{ $labels.kind }} cases was interrupted over 10 times in an hour.
          runbook: docs/runbook.md#fisherlinemanyretries

  - name: fisherline-deliveries
    rules:
      - alert: FisherlineDestinationLeftPaused
        expr: max by (destination) (fisherline_destination_paused) == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: The destination {{ $labels.destination }} has been paused for 12 hours.
          runbook: docs/runbook.md#fisherlinedestinationleftpaused

  - name: fisherline-models
    rules:
      - alert: FisherlineDriftNotCounted
        expr: max(fisherline_drift_unread_verdicts) > 10000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Drift monitoring has not yet counted over 10,000 verdicts.
          runbook: docs/runbook.md#fisherlinedriftnotcounted
