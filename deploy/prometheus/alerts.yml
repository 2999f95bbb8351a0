# Every replica of the results service reports the same ledger, so rules take the max, never the
# sum. Each alert has an entry in docs/runbook.md, and a test that fires it.
groups:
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
          summary: The ledger cannot be read.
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
          summary: Inputs are being turned away for lack of space.
          runbook: docs/runbook.md#fisherlinediskfull

      - alert: FisherlineCanaryFailing
        expr: max by (kind) (fisherline_canary_health{health="passing"}) == 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.kind }} canary is late or wrong.
          runbook: docs/runbook.md#fisherlinecanaryfailing

  - name: fisherline-inputs
    rules:
      - alert: FisherlineFeedsSilent
        expr: time() - max(fisherline_last_input_timestamp_seconds) > 4 * 86400
        labels: {severity: warning}
        annotations:
          summary: No feed has brought an input for four days.
          runbook: docs/runbook.md#fisherlinefeedssilent

      - alert: FisherlineInputsRefused
        # A feed has no series before its first file, so `increase` misses a refusal of that one.
        expr: >-
          max by (feed) (increase(fisherline_inputs_total{disposition="refused"}[1h])) > 0
          or max by (feed) (
            fisherline_inputs_total{disposition="refused"} > 0
            unless fisherline_inputs_total offset 1h
            and on (instance) fisherline_ledger_up offset 1h == 1
          )
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.feed }} feed refused files in the last hour.
          runbook: docs/runbook.md#fisherlineinputsrefused

      - alert: FisherlineCasesHeld
        expr: max by (kind) (fisherline_backlog{state="held"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Cases of {{ $labels.kind }} are held for an operator.
          runbook: docs/runbook.md#fisherlinecasesheld

      - alert: FisherlineOrdersOverdue
        expr: max(fisherline_orders_overdue) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Orders are still waiting for their images or tables.
          runbook: docs/runbook.md#fisherlineordersoverdue

      - alert: FisherlineBatchMissed
        expr: time() - max(fisherline_batch_due_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The scheduled batch did not start.
          runbook: docs/runbook.md#fisherlinebatchmissed

      - alert: FisherlineBatchUnfinished
        expr: >-
          time() - max(fisherline_batch_started_timestamp_seconds) > 6 * 3600
          and max(fisherline_batch_finished) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last batch has run for over six hours.
          runbook: docs/runbook.md#fisherlinebatchunfinished

      - alert: FisherlineBatchNeedsAttention
        expr: max(fisherline_batch_needs_attention) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The last batch is stuck, or left studies unscreened.
          runbook: docs/runbook.md#fisherlinebatchneedsattention

  - name: fisherline-screening
    rules:
      - alert: FisherlineNoWorkers
        expr: >-
          max by (kind) (fisherline_workers) == 0
          and max by (kind) (fisherline_backlog{state=~"queued|running"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker takes the waiting {{ $labels.kind }} cases.
          runbook: docs/runbook.md#fisherlinenoworkers

      - alert: FisherlineNoModel
        expr: max by (kind) (fisherline_backlog{state="waiting_for_model"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cases wait because no {{ $labels.kind }} model is live.
          runbook: docs/runbook.md#fisherlinenomodel

      - alert: FisherlineQueueStalled
        expr: >-
          max by (kind) (fisherline_backlog{state="queued"}) > 0
          and max by (kind) (fisherline_oldest_wait_seconds) > 1800
          and on () max(increase(fisherline_verdicts_total[30m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cases of {{ $labels.kind }} wait, and nothing was decided for 30 minutes.
          runbook: docs/runbook.md#fisherlinequeuestalled

      - alert: FisherlineLongWait
        expr: >-
          max by (kind) (fisherline_oldest_wait_seconds) > 4 * 3600
          and max by (kind) (fisherline_backlog{state="queued"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} case has waited over four hours.
          runbook: docs/runbook.md#fisherlinelongwait

      - alert: FisherlineCasesFailed
        expr: max by (kind) (increase(fisherline_verdicts_total{outcome="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Cases of {{ $labels.kind }} failed in the last hour.
          runbook: docs/runbook.md#fisherlinecasesfailed

      - alert: FisherlineManyRetries
        expr: max by (kind) (increase(fisherline_retries_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Runs of {{ $labels.kind }} keep being interrupted.
          runbook: docs/runbook.md#fisherlinemanyretries

  - name: fisherline-deliveries
    rules:
      - alert: FisherlineDeliveriesLate
        expr: >-
          max by (destination) (fisherline_destination_oldest_wait_seconds) > 1800
          and max by (destination) (fisherline_destination_paused) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Reports for {{ $labels.destination }} have waited over 30 minutes.
          runbook: docs/runbook.md#fisherlinedeliverieslate

      - alert: FisherlineDeadLetters
        expr: max by (destination) (fisherline_destination_dead) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Reports for {{ $labels.destination }} were given up.
          runbook: docs/runbook.md#fisherlinedeadletters

      - alert: FisherlineDestinationLeftPaused
        expr: max by (destination) (fisherline_destination_paused) == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: The destination {{ $labels.destination }} has been paused for 12 hours.
          runbook: docs/runbook.md#fisherlinedestinationleftpaused

  - name: fisherline-models
    rules:
      - alert: FisherlineDrift
        expr: max by (kind, signal) (fisherline_drift_alarms{signal!="new_device"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} device has changed: {{ $labels.signal }}."
          runbook: docs/runbook.md#fisherlinedrift

      - alert: FisherlineNewDevice
        expr: max by (kind) (fisherline_drift_alarms{signal="new_device"}) > 0
        labels: {severity: info}
        annotations:
          summary: Cases of {{ $labels.kind }} come from a device not seen before.
          runbook: docs/runbook.md#fisherlinenewdevice

      - alert: FisherlineDriftNotCounted
        expr: max(fisherline_drift_unread_verdicts) > 10000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Drift detection has fallen behind.
          runbook: docs/runbook.md#fisherlinedriftnotcounted
