# All state is in Kafka, so workers need no volumes and no stable names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-app
spec:
  replicas: 2 # at most the prefix's partitions, 4 by default
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: stream-app }
  template:
    metadata:
      labels: { app.kubernetes.io/name: stream-app }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # the Service's name would make variables that start with STREAM_APP_
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: stream-app }
      initContainers:
        - name: kernels # numba reads only a cache that it could write to, and the image is read-only
          image: stream-app
          command: [cp, -R, /var/cache/kernels/., /kernels]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 64Mi }
          volumeMounts:
            - { name: kernels, mountPath: /kernels }
      containers:
        - name: worker
          image: stream-app
          envFrom:
            - configMapRef: { name: stream-app }
            - secretRef: { name: stream-app }
          ports:
            - { name: http, containerPort: 6066 }
          securityContext: *confined
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # /healthz follows progress, so a long recovery passes it and a stuck worker does not.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Every worker is unready during a rebalance. A short one must not empty the Service.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] } # until the Service has stopped sending requests
          volumeMounts:
            - { name: kernels, mountPath: /var/cache/kernels }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: kernels, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: stream-app
  labels: { app.kubernetes.io/name: stream-app }
spec:
  selector: { app.kubernetes.io/name: stream-app }
  ports:
    - { name: http, port: 6066, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-app
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: stream-app }
