# Asks driftgate about the canary once a minute. docs/rollouts.md explains the answers.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: driftgate
spec:
  args:
    - name: url
      value: http://driftgate.driftgate:4318
    - name: project
    - name: version
    # For a server that has tokens, with `headers` below. It needs the role read.
    # - name: token
    #   valueFrom: {secretKeyRef: {name: driftgate, key: token}}
    - name: revision
  metrics:
    - name: driftgate
      interval: 1m
      count: 15
      # Keep this under `count`: Argo can take a run that never decided for a success.
      inconclusiveLimit: 14
      # Goes on at the first pass. Before Argo Rollouts 1.8, remove it: the run then lasts `count`.
      consecutiveSuccessLimit: 1
      # Errors are retried every 10 s, so driftgate may be down for two minutes before an abort.
      consecutiveErrorLimit: 12
      # Keep both: with only one of them, a hold would promote or abort.
      successCondition: result.action == "promote"
      failureCondition: result.action == "rollback"
      provider:
        web:
          # Keep POST: Argo can take any 200 that is not JSON, such as a page, for a success.
          method: POST
          url: "{{args.url}}/api/v1/argo/check"
          timeoutSeconds: 10
          # headers: [{key: Authorization, value: "Bearer {{args.token}}"}]
          jsonBody:
            project: "{{args.project}}"
            service_version: "{{args.version}}"
            revision: "{{args.revision}}"
            looks: "15" # As `count`.
