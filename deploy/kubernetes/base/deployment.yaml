apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate
spec:
  replicas: 1
  strategy: {type: Recreate} # The store's volume has one writer.
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set DRIFTGATE_* variables.
      terminationGracePeriodSeconds: 30 # Requests under way get 20 s to finish.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftgate
          image: driftgate
          env:
            - {name: DRIFTGATE_CONFIG, value: /etc/driftgate/config/driftgate.yaml}
          ports:
            - {name: grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
          # The ports open after any migration, which this gives 10 minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart cannot mend the store, and the server recovers by itself.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftgate/config, readOnly: true}
            - {name: tokens, mountPath: /etc/driftgate/tokens, readOnly: true}
            - {name: store, mountPath: /var/lib/driftgate}
      volumes:
        - name: config
          configMap: {name: driftgate}
        - name: tokens
          secret: {secretName: driftgate-tokens}
        - name: store
          persistentVolumeClaim: {claimName: driftgate}
