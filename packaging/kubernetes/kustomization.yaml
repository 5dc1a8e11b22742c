# Two gateways on a NATS cluster of three. These manifests have been rendered,
# and never run on a cluster. See "Several gateways" in docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tools
resources: [nats.yaml, gateway.yaml]
configMapGenerator:
  - {name: nats, files: [nats.conf]}
  # Its name stays the same, so an edit is reloaded without a restart.
  - {name: toolfab, files: [inventory.yaml], options: {disableNameSuffixHash: true}}
images:
  # Build the Dockerfile, push it, and name it here.
  - {name: toolfab, newName: registry.example/toolfab, newTag: latest}
