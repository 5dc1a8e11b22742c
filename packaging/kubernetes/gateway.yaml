apiVersion: v1
kind: Service
metadata: {name: toolfab}
spec:
  # Any gateway serves any request, so there is no session affinity.
  selector: {app: toolfab}
  ports:
    - {name: http, port: 8001}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: toolfab}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: toolfab}}
  template:
    metadata: {labels: {app: toolfab}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the pause before stopping and worker.drain together.
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: toolfab}}}
      containers:
        - name: toolfab
          image: toolfab
          env:
            - {name: BROKER_TOKEN, valueFrom: {secretKeyRef: {name: toolfab-broker, key: token}}}
          ports:
            - {name: http, containerPort: 8001}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, initialDelaySeconds: 30}
          # Lets the Service stop sending requests first.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: inventory, mountPath: /etc/toolfab}
            - {name: state, mountPath: /var/lib/toolfab}
      volumes:
        - {name: inventory, configMap: {name: toolfab}}
        - {name: state, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: toolfab}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: toolfab}}
