# A Ray Serve application that answers for any run over HTTP. docs/deploying.md has its requests.
# Every node needs ml4ray with the extra `serve`. Set `run`, and then:
#   serve deploy cluster/serve.yaml --address http://HEAD:8265
# In a KubeRay RayService, this file is the value of serveConfigV2.
proxy_location: HeadOnly  # EveryNode, behind a load balancer
http_options:
  host: 127.0.0.1  # 0.0.0.0 lets other machines in, and the application checks no credentials
  port: 8000
logging_config: {enable_access_log: false}
applications:
  - name: ml4ray
    route_prefix: /
    import_path: ml4ray.distributed.predicting_service:build
    args:
      run: s3://my-bucket/runs/first
      batch: 64  # the most requests that are predicted together
    deployments:
      - name: model
        num_replicas: 1  # each takes one CPU
