"""A connection to Ray: to a cluster, or to one started for this command, which binds to loopback and contacts nothing.

Ray reads much of its configuration when it is imported, so nothing here imports it before the environment is set.
"""

import logging
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import current_thread, main_thread

from roadeta.core.errors import InputError
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import Settings
from roadeta.core.threads import thread_count

LOOPBACK = "127.0.0.1"
CONNECT_S, DYING_S = 5, 2

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it uploads the working folder, logs and all
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_DATA_LOG_LEVEL": "CRITICAL",  # failures reach the user as exceptions
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C ends a search, as it ends any command
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}
EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(2 << 30),  # the rest goes to disk
}


@dataclass(frozen=True)
class Cluster:
    """What the workers of one command may take."""

    workers: int
    cpus: int  # of each
    gpus: int
    retries: int
    scratch: Path | None  # a private folder that every worker can reach; only an embedded Ray has one


@contextmanager
def connect(settings: Settings, *, gpu: bool) -> Iterator[Cluster]:
    """Connect to `settings.ray`, and refuse workers that it could never hold. A caller's own connection stays open."""
    with ExitStack() as stack:
        is_local = settings.ray == "local"
        stack.enter_context(_environment(EVERYWHERE | (EMBEDDED if is_local else {})))
        was_imported = "ray" in sys.modules
        import ray

        scratch = None
        if not ray.is_initialized():
            if was_imported:
                _forget_environment(is_local)
            # Ray's sockets lie in here, and a socket's path must be short.
            scratch = stack.enter_context(scratch_folder("/tmp")) if is_local else None
            stack.enter_context(_embedded(scratch) if scratch else _joined(str(settings.ray)))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cores = min(thread_count(), int(nodes[0].get("CPU", 0))) if scratch else 1
        cpus = settings.cluster.cpus_per_worker or max(cores // settings.workers, 1)
        cluster = Cluster(settings.workers, cpus, int(gpu), settings.cluster.retries, scratch)
        if scratch or not settings.cluster.autoscaling:
            check_room(cluster, nodes)
        yield cluster


def check_room(cluster: Cluster, nodes: list[dict[str, float]]) -> None:
    """Ray would wait for ever. A worker cannot span nodes."""
    if cluster.gpus and not any(node.get("GPU") for node in nodes):
        raise InputError("--gpu was given, but Ray has no GPU. Leave it out, or add a node that has one.")
    needs = {"CPU": cluster.cpus} | ({"GPU": cluster.gpus} if cluster.gpus else {})
    room = int(sum(min(node.get(kind, 0) // count for kind, count in needs.items()) for node in nodes))
    if room < cluster.workers:
        each = " and ".join(f"{count} {kind}" for kind, count in needs.items())
        advice = "" if cluster.scratch else " If the cluster grows on demand, set cluster.autoscaling=true."
        raise InputError(f"Ray has room for {room} workers of {each}, not {cluster.workers}. Lower --workers.{advice}")


def this_node() -> dict[str, str]:
    """The label that keeps an actor on the driver's node, which cannot be lost without the driver."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def describe(error: BaseException) -> str:
    """Ray's account of a remote failure, without its colours."""
    return re.sub(r"\x1b\[\d+m", "", str(error)).strip()


def free_port(host: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


@contextmanager
def _embedded(scratch: Path) -> Iterator[None]:
    # Unless it finds this file in its home, Ray's head asks the clouds' metadata services where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private_home = {"HOME": str(scratch), "XDG_CACHE_HOME": os.getenv("XDG_CACHE_HOME") or str(Path.home() / ".cache")}
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    places = {"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": "", "RAY_TMPDIR": str(scratch)}
    with ExitStack() as stack:
        stack.enter_context(_environment(token | places))
        spilled = stack.enter_context(scratch_folder())
        with _environment(private_home):
            options = {"object_spilling_directory": str(spilled)}
            # Ray Train polls the dashboard's port even if there is no dashboard, and the usual one may be another's.
            stack.enter_context(
                _ray("local", scratch, include_dashboard=False, dashboard_port=free_port(LOOPBACK), **options)
            )
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    from ray.exceptions import AuthenticationError

    advice = "Run this on one of the cluster's nodes, with --ray auto or --ray HOST:PORT of its head."
    host, _, port = address.rpartition(":")
    if address != "auto" and ("://" in address or not host or not port.isdecimal() or int(port) >= 2**16):
        raise InputError(f"--ray cannot be {address!r}. {advice} For this machine alone, use --ray local.")
    with ExitStack() as stack:
        try:
            if address != "auto":
                socket.create_connection((host.strip("[]"), int(port)), CONNECT_S).close()  # Ray would try for minutes
            stack.enter_context(_ray(address, None))
        except OSError as error:
            raise InputError(f"Cannot join Ray at {address}: {str(error).rstrip('.')}. {advice}") from error
        except AuthenticationError as error:
            raise InputError(f"Ray at {address} needs its token: set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH.") from error
        yield


def _forget_environment(is_local: bool) -> None:
    """For a Python caller that has imported Ray already, or used another cluster. The command line never needs it.

    Ray reads these from the environment once in a process, and has no public way to set them afterwards.
    """
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    ray_constants.ENABLE_RAY_CLUSTER = not is_local
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _ray(address: str, scratch: Path | None, **options: object) -> Iterator[None]:
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)  # type: ignore[arg-type]
        if current_thread() is main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own in place
        yield
    finally:
        with _reaping(scratch) if scratch else nullcontext():
            ray.shutdown()


@contextmanager
def _reaping(scratch: Path) -> Iterator[None]:
    """Afterwards, kill what is left of the Ray that we started in this folder: its agents outlive a shutdown."""
    import psutil

    started = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(str(scratch) in word for word in child.cmdline()):
                started += [child, *child.children(recursive=True)]
    try:
        yield
    finally:
        # A worker that was starting meanwhile has lost its parent, but still names the folder.
        flag = f"--temp-dir={scratch / 'ray'}"
        started += [late for late in psutil.process_iter(["cmdline"]) if flag in (late.info["cmdline"] or ())]
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, DYING_S)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
