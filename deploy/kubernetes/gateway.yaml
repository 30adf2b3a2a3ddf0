apiVersion: apps/v1
kind: Deployment
metadata:
  name: banditstream-gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app: banditstream-gateway }
  template:
    metadata:
      labels: { app: banditstream-gateway }
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add a BANDITSTREAM_* variable for each service of that name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: banditstream
          args: [serve, --host, 0.0.0.0, --port, "8080"]
          envFrom:
            - configMapRef: { name: banditstream }
            - secretRef: { name: banditstream-kafka, optional: true }
            - secretRef: { name: banditstream-tokens }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: banditstream-gateway
spec:
  selector: { app: banditstream-gateway }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: banditstream-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: banditstream-gateway }
