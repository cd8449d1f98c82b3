# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - name: stalled labels, in a tenant that moves to another worker, beside one that is healthy and one that recovers
    interval: 5m
    input_series:
      - { series: 'hedgerow_tenant_health{tenant="stalled",code="labels_stalled",instance="a"}', values: 0x9 1x1 stale }
      - { series: 'hedgerow_tenant_health{tenant="stalled",code="labels_stalled",instance="b"}', values: _x12 1x40 }
      - { series: 'hedgerow_tenant_health{tenant="healthy",code="labels_stalled"}', values: 0x50 }
      - { series: 'hedgerow_tenant_health{tenant="recovers",code="labels_stalled"}', values: 0x9 1x1 0x40 }
    alert_rule_test:
      - { alertname: HedgerowLabelsStalled, eval_time: 60m }
      - alertname: HedgerowLabelsStalled
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: stalled }
            exp_annotations: { summary: "Tenant stalled gets questions but no labels, so it has stopped learning." }
      - { alertname: HedgerowTenantUnhealthy, eval_time: 3h }

  - name: a quarantine is told at once, and other findings once they have lasted
    interval: 5m
    input_series:
      - { series: 'hedgerow_tenant_health{tenant="lost",code="quarantined"}', values: 0 1x20 }
      - { series: 'hedgerow_tenant_health{tenant="cards",code="quarantined"}', values: 0x21 }
      - { series: 'hedgerow_tenant_health{tenant="cards",code="one_sided_labels"}', values: 0 1x20 }
      - { series: 'hedgerow_tenant_regret{tenant="cards"}', values: 5x21 }
      - { series: 'hedgerow_tenant_bound{tenant="cards"}', values: 5x21 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="cards"}', values: 500x21 }
      - { series: 'hedgerow_tenant_health{tenant="cards",code="bad_advice"}', values: 0x3 1x3 0x12 }
    alert_rule_test:
      - alertname: HedgerowTenantQuarantined
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, tenant: lost }
            exp_annotations: { summary: "The state of tenant lost cannot be loaded, so its events are rejected." }
      - { alertname: HedgerowRegretNearBound, eval_time: 30m }
      - { alertname: HedgerowTenantUnhealthy, eval_time: 30m }
      - alertname: HedgerowTenantUnhealthy
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: cards, code: one_sided_labels }
            exp_annotations: { summary: "Tenant cards has one_sided_labels. `hedgerow tenants show` names the fix." }

  - name: a single event on which the engine fails
    interval: 1m
    input_series:
      - { series: 'hedgerow_rejections_total{reason="internal"}', values: 0x17 1x30 }
    alert_rule_test:
      - { alertname: HedgerowInternalError, eval_time: 15m }
      - alertname: HedgerowInternalError
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Events were rejected because Hedgerow failed on them. }
      - { alertname: HedgerowInternalError, eval_time: 35m }

  - name: lag that lasts, beside a burst that is worked off
    interval: 1m
    input_series:
      - { series: 'hedgerow_lag_records{partition="0"}', values: 50000x30 }
      - { series: 'hedgerow_lag_records{partition="1"}', values: 90000x6 0x23 }
      - { series: 'hedgerow_latency_seconds_bucket{le="10.0"}', values: 0+100x10 1090+90x19 }
      - { series: 'hedgerow_latency_seconds_bucket{le="60.0"}', values: 0+100x30 }
      - { series: 'hedgerow_latency_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    alert_rule_test:
      - { alertname: HedgerowLagHigh, eval_time: 5m }
      - alertname: HedgerowLagHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations: { summary: Partition 0 is 50k records behind its input. }
      - { alertname: HedgerowLatencyHigh, eval_time: 20m }
      - alertname: HedgerowLatencyHigh
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: More than 1 event in 100 waits over 10 seconds for its result. }

  - name: many invalid events, a few orphans, and one event past a limit
    interval: 1m
    input_series:
      - { series: 'hedgerow_events_total{status="answered"}', values: 0+945x40 }
      - { series: 'hedgerow_events_total{status="rejected"}', values: 0+55x40 }
      - { series: 'hedgerow_rejections_total{reason="invalid"}', values: 0+50x40 }
      - { series: 'hedgerow_rejections_total{reason="orphan"}', values: 0+5x40 }
      - { series: 'hedgerow_rejections_total{reason="limit"}', values: 0x32 1x7 }
    alert_rule_test:
      - alertname: HedgerowRejectionsHigh
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, reason: invalid }
            exp_annotations: { summary: 5% of events are rejected as invalid. }
      - { alertname: HedgerowLimitReached, eval_time: 30m }
      - alertname: HedgerowLimitReached
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Events were rejected for passing a limit. }

  - name: regret near its bound, beside tenants that are far from it, new, or have a bound below zero
    interval: 1m
    input_series:
      - { series: 'hedgerow_tenant_regret{tenant="near"}', values: 95x20 }
      - { series: 'hedgerow_tenant_bound{tenant="near"}', values: 100x20 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="near"}', values: 500x20 }
      - { series: 'hedgerow_tenant_regret{tenant="far"}', values: 20x20 }
      - { series: 'hedgerow_tenant_bound{tenant="far"}', values: 100x20 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="far"}', values: 500x20 }
      - { series: 'hedgerow_tenant_regret{tenant="new"}', values: 1x20 }
      - { series: 'hedgerow_tenant_bound{tenant="new"}', values: 1x20 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="new"}', values: 3x20 }
      - { series: 'hedgerow_tenant_regret{tenant="lucky"}', values: -9x20 }
      - { series: 'hedgerow_tenant_bound{tenant="lucky"}', values: -1x20 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="lucky"}', values: 500x20 }
    alert_rule_test:
      - alertname: HedgerowRegretNearBound
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: near }
            exp_annotations: { summary: The regret of tenant near is 95% of its bound. }

  - name: one worker never gets ready, one restores for a while, one is down, and then none is scraped
    interval: 1m
    input_series:
      - { series: 'hedgerow_ready{instance="stuck"}', values: 0x20 stale }
      - { series: 'hedgerow_ready{instance="restoring"}', values: 0x10 1x9 stale }
      - { series: 'up{job="hedgerow",instance="gone"}', values: 0x20 stale }
      - { series: 'up{job="other",instance="gone"}', values: 0x20 stale }
    alert_rule_test:
      - alertname: HedgerowNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, instance: stuck }
            exp_annotations: { summary: "Worker stuck runs, but has not been ready for 15 minutes." }
      - alertname: HedgerowDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: hedgerow, instance: gone }
            exp_annotations: { summary: Prometheus cannot scrape gone. }
      - alertname: HedgerowDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Prometheus cannot scrape any worker. }
