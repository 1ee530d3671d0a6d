# One night on a Ray cluster that exists only while it runs. Needs KubeRay 1.6 or later, and in the same namespace:
#   the images of docker/Dockerfile, pushed to your registry
#   the ConfigMap `roadeta`:            kubectl create configmap roadeta --from-file=configs/gpu-cluster.yaml
#   the Secret `roadeta`, with MLFLOW_TRACKING_URI and the AWS_* variables
#   the PersistentVolumeClaim `roadeta`, which keeps matched days from night to night
# Start a night with `kubectl create -f rayjob.yaml`. To schedule it, make this spec the jobTemplate of a RayCronJob.
# Those are in alpha, and the operator ignores them unless it is installed with their feature gate:
#   helm install kuberay-operator kuberay/kuberay-operator \
#     --set 'featureGates[0].name=RayCronJob' --set 'featureGates[0].enabled=true'
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: roadeta-
spec:
  entrypoint: /opt/roadeta/nightly.sh --ray auto
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  activeDeadlineSeconds: 21600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          securityContext: &not-root
            runAsNonRoot: true
            fsGroup: 1000
          containers:
            - name: head
              image: registry.example.com/roadeta:cpu
              env:
                - {name: ROADETA_CONFIG, value: /config/gpu-cluster.yaml}
                - {name: ROADETA_MODEL, value: metro}
                - {name: ROADETA_QUERIES, value: "s3://fleet/bookings/"}
                - {name: ROADETA_ETAS, value: "s3://fleet/etas.parquet"}
              envFrom: &secrets
                - secretRef: {name: roadeta}
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
                - {name: state, mountPath: /state}
          volumes:
            - {name: config, configMap: {name: roadeta}}
            - {name: state, persistentVolumeClaim: {claimName: roadeta}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *not-root
            containers:
              - name: worker
                image: registry.example.com/roadeta:cuda
                envFrom: *secrets
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
