# Disks that outlast a pod spare it a full restore. Kafka holds the only copy that matters.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: banditstream-worker
spec:
  replicas: 2
  serviceName: banditstream-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: banditstream-worker }
  template:
    metadata:
      labels: { app: banditstream-worker }
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add a BANDITSTREAM_* variable for each service of that name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: banditstream
          args: [run, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
          envFrom:
            - configMapRef: { name: banditstream }
            - secretRef: { name: banditstream-kafka, optional: true }
          ports:
            - { name: http, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: data, mountPath: /data }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: banditstream-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: banditstream-worker }
  ports:
    - { name: http, port: 9464 }
