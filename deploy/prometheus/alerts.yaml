# Add this file to `rule_files`. docs/prometheus.md explains the series.
groups:
  - name: driftgate-projects
    # Replicas on one store report the same scopes, so these rules leave out the instance.
    rules:
      - alert: DriftgateRegression
        expr: max by (project, environment, metric) (driftgate_drift{direction="worse"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.metric }} of {{ $labels.project }} is worse than its baseline"
          description: "`driftgate check` says where. Fix it, or accept it with `driftgate snapshot`."
      - alert: DriftgateImprovement
        expr: max by (project, environment, metric) (driftgate_drift{direction="better"})
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.metric }} of {{ $labels.project }} is better than its baseline"
          description: If no work is being skipped, pin the gain with `driftgate snapshot`.
      - alert: DriftgateNotCompared
        expr: max by (project, environment) (driftgate_verdict{verdict!~"pass|drift"})
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }} is not being compared with its baseline"
          description: Drift would go unseen. `driftgate check` says why.

  - name: driftgate-server
    rules:
      - alert: DriftgateAbsent
        expr: absent(driftgate_store_up)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No driftgate is being scraped
          description: No other driftgate alert can fire.
      - alert: DriftgateStoreDown
        expr: driftgate_store_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
          description: Spans are refused, and checks fail. Its log or /readyz has the cause.
      - alert: DriftgateJournalBehind
        expr: driftgate_journal_lag_seconds > 60
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is behind in folding spans"
          description: Checks are still right, but slower.
      - alert: DriftgateRefusingRequests
        expr: rate(driftgate_requests_refused_total{status!="404"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is refusing exports with status {{ $labels.status }}"
          description: Senders retry a 503 for a while, and drop the rest.
      - alert: DriftgateRejectingSpans
        expr: |
          rate(driftgate_spans_rejected_total[5m])
            > ignoring (reason) group_left () 0.01 * rate(driftgate_spans_accepted_total[5m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is rejecting spans as {{ $labels.reason }}"
          description: "`driftgate projects` says whose."
