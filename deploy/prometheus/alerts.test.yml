# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - name: stalled labels, in a tenant that moves to another worker, beside tenants that are healthy, idle or slow
    interval: 5m
    input_series:
      - { series: 'hedgerow_tenant_questions_total{tenant="stalled",instance="a"}', values: 0+10x11 stale }
      - { series: 'hedgerow_tenant_rounds_total{tenant="stalled",instance="a"}', values: 0+10x5 50x5 stale }
      - { series: 'hedgerow_tenant_questions_total{tenant="stalled",instance="b"}', values: _x12 120+10x340 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="stalled",instance="b"}', values: _x12 50x340 }
      - { series: 'hedgerow_tenant_pending{tenant="stalled",instance="b"}', values: _x12 70+10x340 }
      - { series: 'hedgerow_tenant_label_delay_seconds{tenant="stalled",instance="b"}', values: _x12 30x340 }
      - { series: 'hedgerow_tenant_questions_total{tenant="healthy"}', values: 5+10x350 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="healthy"}', values: 0+10x350 }
      - { series: 'hedgerow_tenant_pending{tenant="healthy"}', values: 5x350 }
      - { series: 'hedgerow_tenant_label_delay_seconds{tenant="healthy"}', values: 30x350 }
      - { series: 'hedgerow_tenant_questions_total{tenant="idle"}', values: 9x350 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="idle"}', values: 5x350 }
      - { series: 'hedgerow_tenant_pending{tenant="idle"}', values: 4x350 }
      - { series: 'hedgerow_tenant_label_delay_seconds{tenant="idle"}', values: 30x350 }
      - { series: 'hedgerow_tenant_questions_total{tenant="daily"}', values: 100+10x350 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="daily"}', values: 50x287 2900x62 }
      - { series: 'hedgerow_tenant_pending{tenant="daily"}', values: 50x350 }
      - { series: 'hedgerow_tenant_label_delay_seconds{tenant="daily"}', values: 43200x350 }
      - { series: 'hedgerow_tenant_questions_total{tenant="never"}', values: 1+10x350 }
      - { series: 'hedgerow_tenant_rounds_total{tenant="never"}', values: 0x350 }
      - { series: 'hedgerow_tenant_pending{tenant="never"}', values: 1+10x350 }
    alert_rule_test:
      - { alertname: HedgerowLabelsStalled, eval_time: 80m }
      - alertname: HedgerowLabelsStalled
        eval_time: 105m
        exp_alerts:
          - &stalled
            exp_labels: { severity: warning, tenant: stalled }
            exp_annotations: { summary: "Tenant stalled gets questions but no labels, so it has stopped learning." }
      - alertname: HedgerowLabelsStalled
        eval_time: 27h
        exp_alerts:
          - *stalled
          - exp_labels: { severity: warning, tenant: never }
            exp_annotations: { summary: "Tenant never gets questions but no labels, so it has stopped learning." }

  - name: every label stops, with tenants past the cap on series
    interval: 5m
    input_series:
      - { series: 'hedgerow_events_total{status="answered"}', values: 0+100x60 }
      - { series: 'hedgerow_events_total{status="applied"}', values: 0+100x24 2400x35 }
      - { series: hedgerow_series_left_out_total, values: 0+100x60 }
      - { series: 'hedgerow_pending{partition="0"}', values: 10x60 }
    alert_rule_test:
      - { alertname: HedgerowAllLabelsStalled, eval_time: 3h }
      - alertname: HedgerowAllLabelsStalled
        eval_time: 250m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Questions arrive, but no tenant has learned from a label for an hour or more." }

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
