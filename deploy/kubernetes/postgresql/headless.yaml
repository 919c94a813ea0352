# One address for each ready replica, for config/collector-replicas.yaml.
apiVersion: v1
kind: Service
metadata:
  name: driftgate-headless
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 4317, targetPort: grpc, appProtocol: grpc}
