# A cluster on this machine: a real control plane and scheduler, with nodes that run no containers.
#
#   tidepool apply -f examples/local.yaml --yes --verify
apiVersion: tidepool.dev/v1
kind: Cluster
name: demo
provider: local
kubernetes: "1.34"
zones: [a, b, c]

pools:
  - name: general
    cpu: 4
    memory: 16Gi
    min: 1
    max: 20
    labels: {team: web}

  # Starts empty, and grows only for pods that tolerate its taint.
  - name: batch
    cpu: 8
    memory: 32Gi
    min: 0
    max: 5
    zones: [a]
    taints:
      - {key: dedicated, value: batch, effect: NoSchedule}

autoscaler:
  scaleDownAfter: 5s # Short, so that shrinking can be watched. The default is 10m.
