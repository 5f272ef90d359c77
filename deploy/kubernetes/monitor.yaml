# With the Prometheus Operator, add this file to kustomization.yaml. The job takes the Service's name.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: stream-app
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: stream-app }
  endpoints:
    - port: http
      authorization:
        credentials: { name: stream-app, key: STREAM_APP_API_TOKEN }
