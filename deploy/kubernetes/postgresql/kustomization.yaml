# Two replicas on a PostgreSQL of your own. It also needs the Secret driftgate-store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: driftgate
labels:
  - pairs: {app.kubernetes.io/name: driftgate}
    includeSelectors: true
resources: [../base, headless.yaml, budget.yaml]
patches:
  - path: deployment.yaml
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: driftgate}
