apiVersion: v1
kind: Service
metadata:
  name: driftgate
spec:
  ports:
    - {name: grpc, port: 4317, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 4318, targetPort: http}
