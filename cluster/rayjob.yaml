# One run on a cluster of its own, for KubeRay 1.6 or newer. Set the image, the URIs, the service
# account (it needs access to your bucket) and your provider's labels for on-demand and spot nodes.
# Then:
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ml4ray
spec:
  entrypoint: >-
    ml4ray fit s3://my-bucket/train.parquet --label y --preset tuned_variants
    --out s3://my-bucket/runs/first
  backoffLimit: 3  # each retry gets a new cluster, and continues from the run folder
  # The job then fails as soon as its head is gone, and is retried. In the default mode, KubeRay 1.7
  # gives up for good if the next head takes over five minutes to start.
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # KubeRay gives every pod the token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # no trials here; the final fit still uses all its cores
      template:
        spec:
          serviceAccountName: ml4ray
          nodeSelector: {karpenter.sh/capacity-type: on-demand}
          containers:
            - name: head
              image: registry.example.com/ml4ray:0.4.0
              resources:  # `ml4ray plan` estimates what the final fit needs
                requests: {cpu: "16", memory: 64Gi}
                limits: {cpu: "16", memory: 64Gi}
    workerGroupSpecs:
      - groupName: spot
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            nodeSelector: {karpenter.sh/capacity-type: spot}
            containers:
              - name: worker
                image: registry.example.com/ml4ray:0.4.0
                resources:
                  requests: {cpu: "8", memory: 32Gi}
                  limits: {cpu: "8", memory: 32Gi}
