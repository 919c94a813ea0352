# Block storage: SQLite's write-ahead log does not work over NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: driftgate
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
