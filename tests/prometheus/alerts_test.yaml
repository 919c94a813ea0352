rule_files:
  - ../../deploy/prometheus/alerts.yaml
tests:
  - name: a healthy server and passing projects fire nothing
    interval: 1m
    input_series:
      - {series: 'driftgate_store_up{instance="a"}', values: 1x200}
      - {series: 'driftgate_verdict{project="shop",verdict="pass"}', values: 1x200}
      - {series: 'driftgate_journal_lag_seconds{instance="a"}', values: 2x200}
      - {series: 'driftgate_spans_accepted_total{instance="a"}', values: 0+1000x200}
      - {series: 'driftgate_spans_rejected_total{instance="a",reason="future"}', values: 0+5x200}
      - {series: 'driftgate_requests_refused_total{instance="a",status="503"}', values: 0x50 9x150}
      - {series: 'driftgate_requests_refused_total{instance="a",status="404"}', values: 0+9x200}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []

  - name: drift fires once for two replicas, and only after it has lasted
    interval: 1m
    input_series:
      - series: driftgate_drift{instance="a",project="shop",metric="error_rate",direction="worse"}
        values: 1x70
      - series: driftgate_drift{instance="b",project="shop",metric="error_rate",direction="worse"}
        values: 1x70
      - series: driftgate_drift{project="bot",environment="eu",metric="score",direction="better"}
        values: 1x70
    alert_rule_test:
      - {alertname: DriftgateRegression, eval_time: 9m, exp_alerts: []}
      - alertname: DriftgateRegression
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, project: shop, metric: error_rate}
            exp_annotations:
              summary: error_rate of shop is worse than its baseline
              description: "`driftgate check` says where. Fix it, or accept it with `driftgate snapshot`."
    promql_expr_test:
      - expr: count by (project) (ALERTS{alertname="DriftgateImprovement",alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{project="bot"}', value: 1}]

  - name: a scope that is never compared fires, though the reason changes
    interval: 1m
    input_series:
      - {series: 'driftgate_store_up', values: 1x130}
      - {series: 'driftgate_verdict{project="shop",verdict="inconclusive"}', values: 1x60 stale}
      - {series: 'driftgate_verdict{project="shop",verdict="error"}', values: _x61 1x70}
      - {series: 'driftgate_verdict{project="bot",verdict="drift"}', values: 1x130}
    promql_expr_test:
      - expr: count by (alertname, project) (ALERTS{alertstate="firing"})
        eval_time: 121m
        exp_samples: [{labels: '{alertname="DriftgateNotCompared",project="shop"}', value: 1}]

  - name: each kind of trouble on a server fires, even while it accepts no span
    interval: 1m
    input_series:
      - {series: 'driftgate_store_up{instance="a"}', values: 0x30}
      - {series: 'driftgate_journal_lag_seconds{instance="a"}', values: 0+60x30}
      - {series: 'driftgate_spans_accepted_total{instance="a"}', values: 0x30}
      - {series: 'driftgate_spans_rejected_total{instance="a",reason="future"}', values: 0+5x30}
      - {series: 'driftgate_spans_rejected_total{instance="a",reason="bad_id"}', values: 0x30}
      - {series: 'driftgate_requests_refused_total{instance="a",status="413"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DriftgateStoreDown"}', value: 1}
          - {labels: '{alertname="DriftgateJournalBehind"}', value: 1}
          - {labels: '{alertname="DriftgateRefusingRequests"}', value: 1}
          - {labels: '{alertname="DriftgateRejectingSpans"}', value: 1}

  - name: a server that is gone fires
    interval: 1m
    input_series:
      - {series: 'driftgate_store_up', values: 1x3 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="DriftgateAbsent"}', value: 1}]
