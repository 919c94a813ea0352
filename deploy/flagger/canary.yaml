# An example. Flagger tells a hook nothing about the version, so fill in ${VERSION} from the value
# that deployment.yaml gives the pods: with Helm, Flux's postBuild.substitute, or envsubst.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  service:
    port: 8080
  analysis:
    interval: 1m
    threshold: 5
    stepWeight: 10
    maxWeight: 30
    webhooks:
      # Each URL ends in its hook's type. They are not interchangeable: a rollback fires on a 200.
      - name: driftgate-promotion
        type: confirm-promotion
        url: http://driftgate.driftgate:4318/api/v1/flagger/confirm-promotion
        timeout: 10s
        metadata:
          project: shop
          service_version: "${VERSION}"
      - name: driftgate-rollback
        type: rollback
        url: http://driftgate.driftgate:4318/api/v1/flagger/rollback
        timeout: 10s
        metadata:
          project: shop
          service_version: "${VERSION}"
