#     kubectl create secret generic stream-app --from-literal=STREAM_APP_API_TOKEN=$(openssl rand -hex 24)
#     kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml]
images:
  - name: stream-app
    newName: registry.example.com/stream-app # where you pushed the image
    newTag: 0.1.0
configMapGenerator:
  - name: stream-app
    literals:
      - STREAM_APP_BROKER=kafka:9092
      - STREAM_APP_PREFIX=ab
      # With STREAM_APP_SASL_PASSWORD in the secret:
      # - STREAM_APP_SASL_MECHANISM=SCRAM-SHA-512
      # - STREAM_APP_SASL_USERNAME=stream-app
