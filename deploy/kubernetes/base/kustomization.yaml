# One server with an SQLite store, at driftgate.driftgate:4317 and :4318. It needs the Secret
# driftgate-tokens, which docs/operations.md makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: driftgate
labels:
  - pairs: {app.kubernetes.io/name: driftgate}
    includeSelectors: true
resources: [deployment.yaml, service.yaml, claim.yaml]
configMapGenerator:
  - {name: driftgate, files: [driftgate.yaml]}
images:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  - {name: driftgate, newName: registry.example.com/driftgate, newTag: 0.1.0}
