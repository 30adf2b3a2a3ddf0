apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml, gateway.yaml]

# Build deploy/Dockerfile, push it to a registry of your own, and name it here.
images:
  - { name: banditstream, newName: registry.example/banditstream, newTag: 0.1.0 }

configMapGenerator:
  - name: banditstream
    literals:
      - BANDITSTREAM_KAFKA=kafka:9092
      - BANDITSTREAM_PARTITIONS=12
      - BANDITSTREAM_LOG_FORMAT=json
