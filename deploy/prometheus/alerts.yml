# docs/operations.md says what to do about each alert. Tenants and partitions move between workers, so no rule about
# them looks at one instance.
groups:
  - name: hedgerow
    rules:
      - record: tenant:hedgerow_questions:max
        expr: max by (job, namespace, tenant) (hedgerow_tenant_questions_total)
      - record: tenant:hedgerow_rounds:max
        expr: max by (job, namespace, tenant) (hedgerow_tenant_rounds_total)

      # An hour's silence is a fault where labels take minutes. Elsewhere they may come in a daily batch.
      - alert: HedgerowLabelsStalled
        expr: |
          max by (job, namespace, tenant) (hedgerow_tenant_pending) > 0
          and (
            tenant:hedgerow_rounds:max == tenant:hedgerow_rounds:max offset 1h
              and tenant:hedgerow_questions:max > tenant:hedgerow_questions:max offset 1h
              and max by (job, namespace, tenant) (hedgerow_tenant_label_delay_seconds) < 900
            or
            tenant:hedgerow_rounds:max == tenant:hedgerow_rounds:max offset 26h
              and tenant:hedgerow_questions:max > tenant:hedgerow_questions:max offset 26h
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }} gets questions but no labels, so it has stopped learning."

      # For the tenants that are past the cap on series, and which the rule above therefore cannot see.
      - alert: HedgerowAllLabelsStalled
        expr: |
          sum by (job, namespace) (increase(hedgerow_events_total{status="answered"}[1h])) > 0
          and sum by (job, namespace) (increase(hedgerow_events_total{status="applied"}[1h])) == 0
          and sum by (job, namespace) (increase(hedgerow_series_left_out_total[1h])) > 0
          and sum by (job, namespace) (hedgerow_pending) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Questions arrive, but no tenant has learned from a label for an hour or more.

      - alert: HedgerowLagHigh
        expr: max by (job, namespace, partition) (hedgerow_lag_records) > 10000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Partition {{ $labels.partition }} is {{ $value | humanize }} records behind its input."

      - alert: HedgerowLatencyHigh
        expr: histogram_quantile(0.99, sum by (job, namespace, le) (rate(hedgerow_latency_seconds_bucket[5m]))) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: More than 1 event in 100 waits over 10 seconds for its result.

      - alert: HedgerowRejectionsHigh
        expr: |
          sum by (job, namespace, reason) (rate(hedgerow_rejections_total[10m]))
          / ignoring (reason) group_left sum by (job, namespace) (rate(hedgerow_events_total[10m])) > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of events are rejected as {{ $labels.reason }}."

      - alert: HedgerowLimitReached
        expr: sum by (job, namespace) (increase(hedgerow_rejections_total{reason="limit"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Events were rejected for passing a limit.

      - alert: HedgerowRegretNearBound
        expr: |
          max by (job, namespace, tenant) (
            hedgerow_tenant_regret / (hedgerow_tenant_bound > 0) and hedgerow_tenant_rounds_total >= 100
          ) > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The regret of tenant {{ $labels.tenant }} is {{ $value | humanizePercentage }} of its bound."

      - alert: HedgerowNotReady
        expr: hedgerow_ready == 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "Worker {{ $labels.instance }} runs, but has not been ready for 15 minutes."

      - alert: HedgerowDown
        expr: up{job=~".*hedgerow.*"} == 0 or absent(hedgerow_ready)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Prometheus cannot scrape {{ or $labels.instance "any worker" }}.'
