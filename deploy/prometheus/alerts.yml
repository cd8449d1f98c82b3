# docs/operations.md says what to do about each alert. Tenants and partitions move between workers, so no rule about
# them looks at one instance.
groups:
  - name: hedgerow
    rules:
      # The service works out each tenant's health. These three rules only say how soon each code is worth a message.
      - alert: HedgerowTenantQuarantined
        expr: max by (job, namespace, tenant) (hedgerow_tenant_health{code="quarantined"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "The state of tenant {{ $labels.tenant }} cannot be loaded, so its events are rejected."

      - alert: HedgerowLabelsStalled
        expr: max by (job, namespace, tenant) (hedgerow_tenant_health{code="labels_stalled"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }} gets questions but no labels, so it has stopped learning."

      - alert: HedgerowTenantUnhealthy
        expr: max by (job, namespace, tenant, code) (hedgerow_tenant_health{code!~"quarantined|labels_stalled"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }} has {{ $labels.code }}. `hedgerow tenants show` names the fix."

      - alert: HedgerowInternalError
        expr: sum by (job, namespace) (increase(hedgerow_rejections_total{reason="internal"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Events were rejected because Hedgerow failed on them.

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

      # While labels are one-sided a learner holds still, and that has an alert of its own.
      - alert: HedgerowRegretNearBound
        expr: |
          max by (job, namespace, tenant) (
            hedgerow_tenant_regret / (hedgerow_tenant_bound > 0) and hedgerow_tenant_rounds_total >= 100
          ) > 0.9
          unless on (job, namespace, tenant) hedgerow_tenant_health{code="one_sided_labels"} == 1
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
