# An example. Each pod's version is its template's hash, which Argo also gives the analysis,
# so there is no version to keep in step, and a change of configuration is a new version too.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: shop
spec:
  replicas: 5
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: example.com/shop:2.0.0
          env:
            - name: VERSION
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['rollouts-pod-template-hash']
            # service.name will not do: the OpenTelemetry Operator replaces it with the name of the
            # ReplicaSet, which is new for each revision. Keep any attributes that you already set.
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: driftgate.project=shop,driftgate.version=$(VERSION)
  strategy:
    canary:
      steps:
        - setWeight: 20
        # A step, and not background analysis, which Argo ends as a success when the steps run out.
        - analysis:
            templates:
              - templateName: driftgate
            args:
              - name: project
                value: shop
              - name: version
                valueFrom:
                  podTemplateHashValue: Latest
              # Keep this one as it is: it exposes a version that is used twice.
              - name: revision
                valueFrom:
                  podTemplateHashValue: Latest
