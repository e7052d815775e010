# Workloads to try on the pools of local.yaml, with no cluster:
#
#   tidepool simulate -f examples/local.yaml examples/shop.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 9
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: web
          resources:
            requests: {cpu: 1, memory: 2Gi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logs
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      containers:
        - name: logs
          image: logs
          resources:
            requests: {cpu: 200m, memory: 256Mi}
---
# Too large for general, and it lacks a toleration for batch.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: report
          resources:
            limits: {cpu: 6, memory: 8Gi}
