# A large region on a Ray cluster with GPUs, as pipelines/kuberay/rayjob.yaml runs it.
# Credentials come from the AWS_* variables and the registry from MLFLOW_TRACKING_URI, never from this file.
name: metro
map: s3://fleet/maps/region.osm.pbf
points: s3://fleet/gps/

ray: auto   # the cluster that the command is started on
workers: 4  # training processes, with one GPU each
gpu: true

gnn:
  hidden: 64
  blocks: 3

training:
  effort: 4  # more data is worth more steps

nightly:
  window_days: 56
