"""Where a command's work runs: in this process, or on Ray. Ray is imported only if `settings.ray` asks for it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from roadeta.cluster.session import Cluster, connect
from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome
from roadeta.core.settings import Settings
from roadeta.matching.disk_partitions import Mapper

if TYPE_CHECKING:
    from roadeta.training.resume import Resumable


@dataclass
class Compute:
    settings: Settings
    cluster: Cluster | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def run(self) -> Mapper:
        """What maps a function over days, batches of vehicles or chunks of queries."""
        if self.cluster is None:
            return map
        from roadeta.cluster.data import map_on

        return partial(map_on, self.cluster)

    @contextmanager
    def training(self) -> Iterator["Resumable"]:
        """What runs a training's stages. Their checkpoints are deleted if the block ends well."""
        from roadeta.training.loop import run_steps
        from roadeta.training.resume import Resumable
        from roadeta.training.worker import Worker

        given = self.settings.cluster
        if self.cluster is None:
            worker = Worker.here(self.settings.gpu, given.mixed_precision)
            yield (loop := Resumable(partial(run_steps, worker=worker), given))
        else:
            from roadeta.cluster.train import start_workers

            with start_workers(self.cluster, given.mixed_precision) as group:
                yield (loop := Resumable(group, given))
            if self.cluster.gpus and group.device == "cpu":
                self.notes.append("Ray reserved GPUs, but torch on the workers found none, so they trained on CPUs.")
        loop.clean_up()
        self.notes += loop.notes

    def noted(self, outcome: Outcome) -> Outcome:
        return replace(outcome, notes=[*self.notes, *outcome.notes])


@contextmanager
def computing(settings: Settings, *, trains: bool = False) -> Iterator[Compute]:
    """Refuses at once what could never run. Only training uses GPUs."""
    gpu = trains and settings.gpu
    if gpu and settings.ray in (None, "local"):
        _check_gpu()
    compute = Compute(settings)
    with ExitStack() as stack:
        if settings.ray is not None:
            compute.cluster = stack.enter_context(connect(settings, gpu=gpu))
        elif settings.workers > 1:
            compute.notes.append("Everything ran in this process: --workers counts only with --ray.")
        yield compute


def _check_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"--gpu was given, but torch {torch.__version__} finds no CUDA device. "
            "Leave it out, or install a CUDA build of torch on a machine that has one."
        )
