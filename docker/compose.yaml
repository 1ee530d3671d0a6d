# MLflow on PostgreSQL with its artifacts in S3, a Ray head to run roadeta on, and roadeta's server.
# See docs/docker.md. No password has a default, and ports are published on loopback only.
name: roadeta

# Only `bucket` builds it, since builds of one tag collide. It is never pulled: the name is not ours on any registry.
x-image: &image
  image: roadeta:cpu
  pull_policy: never

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: roadeta
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET in docker/.env}
  AWS_EC2_METADATA_DISABLED: "true"

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 3s
      retries: 40

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for the secret, so SeaweedFS's other parts stay on the container's loopback.
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=256
      - -volume.max=0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      retries: 40

  bucket:
    <<: *image
    pull_policy: build
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('mlflow', exist_ok=True)"]
    environment: *s3
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *image
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --artifacts-destination=s3://mlflow
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      PGPASSWORD: *postgres-password
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:5000/health"]
      interval: 3s
      retries: 40

  ray:
    <<: *image
    restart: unless-stopped
    command: [ray, start, --head, --block, --include-dashboard=false]
    shm_size: 2gb
    environment:
      <<: *s3
      MLFLOW_TRACKING_URI: http://mlflow:5000
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN in docker/.env}
    volumes: &folders ["state:/state", "${DATA:?set DATA in docker/.env to the folder of your files}:/data"]
    depends_on:
      mlflow: {condition: service_healthy}

  # It needs a trained model, so it starts only with `--profile serve`. Without a token, it refuses to listen.
  serve:
    <<: *image
    profiles: [serve]
    restart: unless-stopped
    command: [roadeta, serve, "--model=${ROADETA_MODEL:-roadeta}", --host=0.0.0.0, --record=/data/recorded]
    stop_grace_period: 40s  # longer than server.drain_s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
      ROADETA_TOKEN: ${ROADETA_TOKEN:-}
    ports: ["127.0.0.1:5001:5000"]
    volumes: *folders
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:5000/ready"]
      interval: 10s
      start_period: 5m  # the first start compiles the kernels

volumes:
  postgres:
  s3:
  state:
