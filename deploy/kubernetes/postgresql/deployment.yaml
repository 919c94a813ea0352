apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: driftgate}
      containers:
        - name: driftgate
          env:
            - name: DRIFTGATE_STORE
              valueFrom:
                secretKeyRef: {name: driftgate-store, key: url}
          lifecycle:
            # A stopping replica goes on listening until the Service has dropped it.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {mountPath: /var/lib/driftgate, $patch: delete}
      volumes:
        - {name: store, $patch: delete}
