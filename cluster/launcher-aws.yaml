# An on-demand head for the final fit, and spot workers that scale from zero.
# Set the image, which the nodes must be able to pull, and the head's instance profile. That needs
# access to your bucket, and launcher-aws-policy.json: Ray adds no rights to a profile that is given.
# Then:
#   ray up cluster/launcher-aws.yaml && ray dashboard cluster/launcher-aws.yaml
cluster_name: ml4ray
max_workers: 8
upscaling_speed: 8  # as max_workers, so that all can be launched at once
idle_timeout_minutes: 2
provider: {type: aws, region: us-east-1}
auth: {ssh_user: ubuntu}
docker:
  image: registry.example.com/ml4ray:0.4.0
  container_name: ml4ray
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no trials here, where a fit out of memory could take the driver with it
    node_config:
      InstanceType: r7a.4xlarge
      IamInstanceProfile: {Name: ml4ray}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  spot:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: m7a.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
setup_commands: []
head_setup_commands: []
