# The target of canary.yaml. Fill in ${VERSION} from the same value in both files.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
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
          ports:
            - containerPort: 8080
          env:
            # Write the project out. Flagger's stable copy is named and labelled shop-primary, and
            # the OpenTelemetry Operator would make that a service of its own.
            # Keep any attributes that you already set here.
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: driftgate.project=shop,driftgate.version=${VERSION}
