"""Ray Train's worker group, and what each worker does."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from torch import distributed

from roadeta.cluster.session import Cluster, free_port


def fit(queue: Any, cluster: Cluster, mixed_precision: bool, storage: str) -> None:
    """`storage` holds only Ray Train's own records, so the workers need not reach it."""
    os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5"
    os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "600")  # a CUDA torch can be slow to import
    resources = {"CPU": cluster.cpus} | ({"GPU": cluster.gpus} if cluster.gpus else {})
    TorchTrainer(
        lambda: work(queue, cluster, mixed_precision),
        torch_config=Rendezvous(folder=cluster.scratch, gpu=bool(cluster.gpus)),
        scaling_config=ScalingConfig(
            num_workers=cluster.workers, use_gpu=bool(cluster.gpus), resources_per_worker=resources
        ),
        run_config=RunConfig(name="roadeta", storage_path=storage, failure_config=FailureConfig(cluster.retries)),
    ).fit()


def work(queue: Any, cluster: Cluster, mixed_precision: bool) -> None:
    """Run every job that appears in the queue."""
    from roadeta.training.loop import run_steps
    from roadeta.training.worker import Worker

    torch.set_num_threads(cluster.cpus)
    context, done = get_context(), 0
    worker = Worker.here(bool(cluster.gpus), mixed_precision, context.get_world_rank(), context.get_world_size())
    while assignment := ray.get(queue.next_assignment.remote(done)):
        for checkpoint in run_steps(ray.get(assignment.job), assignment.checkpoint, lambda *_: None, worker):
            if worker.rank == 0:
                ray.get(queue.report.remote(checkpoint, worker.device))
        done = assignment.number


@dataclass
class Rendezvous(TorchConfig):
    """Workers that share a private folder meet through a file: torch's TCP store listens on every interface."""

    folder: Path | None = None
    gpu: bool = False

    @property
    def backend_cls(self) -> type[Backend]:
        return _Joining


class _Joining(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        folder = backend_config.folder
        url = (folder / secrets.token_hex(8)).as_uri() if folder else worker_group.execute_single(0, _own_url)
        worker_group.execute(_join, url, backend_config.gpu)


def _own_url() -> str:
    host = ray.util.get_node_ip_address()
    return f"tcp://[{host}]:{free_port(host)}" if ":" in host else f"tcp://{host}:{free_port(host)}"


def _join(url: str, gpu: bool) -> None:
    context, backend = get_context(), "nccl" if gpu and torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, url, world_size=context.get_world_size(), rank=context.get_world_rank())
