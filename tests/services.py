"""Real servers on loopback. A test that needs one is skipped where its program is not installed.

Use a fixture by importing it: `from tests.services import s3_bucket, s3_server  # noqa: F401`.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

LOOPBACK = "127.0.0.1"
# MLflow and the AWS libraries otherwise report usage and look for a cloud's metadata service.
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def program(name):
    """The path of an installed program. Debian keeps PostgreSQL's off the PATH."""
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), str(Path(sys.executable).parent)]
    return shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]])) or pytest.skip(f"needs {name}")


def own_mounts():
    """The start of a command whose mounts no other process sees. Root may write anywhere but to a read-only mount."""
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    return private


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class Server:
    """A process and its children, which can be stopped and started again."""

    def __init__(self, command, is_ready, stop_signal=signal.SIGKILL, **options):
        self.command, self.is_ready, self.stop_signal, self.options = command, is_ready, stop_signal, options

    def start(self):
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self.options
            )
            deadline = time.monotonic() + 300
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    if self.is_ready():
                        return self
                time.sleep(0.2)
            self.stop()
            log.seek(0)
            raise RuntimeError(f"{self.command[0]} did not start:\n{log.read().decode()[-4000:]}")

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, self.stop_signal)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()


def http_answers(port, path):
    from http.client import HTTPConnection

    connection = HTTPConnection(LOOPBACK, port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    finally:
        connection.close()


def s3_client(environment):
    import botocore.session

    return botocore.session.Session().create_client(
        "s3",
        region_name=environment["AWS_DEFAULT_REGION"],
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
    )


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS. Yields the environment variables that reach it."""
    parts = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    environment = OFFLINE | {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['-s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
    }
    folder = tmp_path_factory.mktemp("seaweed")
    command = [
        *(program("weed"), "-logtostderr", "server", "-s3", f"-dir={folder}", f"-ip={LOOPBACK}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=0", "-s3.port.iceberg=0"),
        "-master.electionTimeout=1s",
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    with Server(command, lambda: http_answers(ports["-s3.port"], "/healthz"), env=os.environ | environment):
        yield environment


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """The `s3://` URL of an empty bucket, with this process and its children set up to reach it."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{secrets.token_hex(4)}"
    s3_client(s3_server).create_bucket(Bucket=bucket)
    return f"s3://{bucket}"


@contextmanager
def postgres():
    """Yields the URI of an empty database."""
    (port,) = free_ports(1)
    password = secrets.token_hex(16)
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if as_user:
            shutil.chown(folder, as_user["user"])
        create = [program("initdb"), "data", "--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "-N"]
        subprocess.run([*create, "--encoding=UTF8"], cwd=folder, check=True, capture_output=True, **as_user)
        command = [program("postgres"), "-D", "data", "-F", "-h", LOOPBACK, "-p", str(port), "-k", ""]
        probe = [program("pg_isready"), "-q", "-h", LOOPBACK, "-p", str(port)]
        with Server(command, lambda: subprocess.run(probe).returncode == 0, signal.SIGINT, cwd=folder, **as_user):
            yield f"postgresql+psycopg2://mlflow:{password}@{LOOPBACK}:{port}/postgres"


@pytest.fixture(scope="session")
def mlflow_server(s3_server, tmp_path_factory):
    """MLflow on PostgreSQL, with its artifacts in the bucket `mlflow`. Yields a `Server` that has a `uri`."""
    pytest.importorskip("psycopg2")
    pytest.importorskip("boto3")
    s3_client(s3_server).create_bucket(Bucket="mlflow")
    with postgres() as database:
        (port,) = free_ports(1)
        command = [
            *(program("mlflow"), "server", f"--host={LOOPBACK}", f"--port={port}", "--workers=1"),
            "--artifacts-destination=s3://mlflow",
        ]
        settings = {"MLFLOW_BACKEND_STORE_URI": database, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        options = {"env": os.environ | s3_server | settings, "cwd": tmp_path_factory.mktemp("mlflow")}
        with Server(command, lambda: http_answers(port, "/health"), **options) as server:
            server.uri = f"http://{LOOPBACK}:{port}"
            yield server
