"""Matching and scoring on Ray Data: a `Run` whose function lives in a pool of workers."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.annotations import RayDeprecationWarning

from roadeta.cluster.session import Cluster, describe
from roadeta.core.errors import RoadetaError


def map_on(cluster: Cluster, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    """Like `map`. A lost worker's job is run again, and every result arrives once, in order.

    The jobs wait in Ray's object store, which spills to disk. The function is sent after the last job has been drawn,
    so it may depend on what drawing them did.
    """
    waiting = [_put(job) for job in jobs]
    if not waiting:
        return
    numbers = ray.data.from_items(list(range(len(waiting))), override_num_blocks=len(waiting))
    numbers.context.execution_options.preserve_order = True
    numbers.context.enable_progress_bars = False
    pool = ray.data.ActorPoolStrategy(size=min(cluster.workers, len(waiting)), max_tasks_in_flight_per_actor=1)
    # Bounding the retries is deprecated, but without it a job that kills its worker would run for ever.
    with warnings.catch_warnings(action="ignore", category=RayDeprecationWarning):
        results = numbers.map_batches(
            Worker,
            fn_constructor_args=([_put(function)], waiting),
            batch_size=None,
            batch_format="pyarrow",
            compute=pool,
            num_cpus=cluster.cpus,
            max_task_retries=cluster.retries,
        )
    try:
        for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for cell in block["result"]:
                if isinstance(result := pickle.loads(cell.as_buffer()), RoadetaError):
                    raise result
                yield result
    except RayError as error:
        raise RoadetaError(f"A Ray worker failed: {describe(error)}") from error


class Worker:
    """Loads the function, with its network or model, once."""

    def __init__(self, function: list["ray.ObjectRef[Any]"], jobs: list["ray.ObjectRef[Any]"]) -> None:
        self.function, self.jobs = _get(function[0]), jobs

    def __call__(self, numbers: pa.Table) -> pa.Table:
        results = [pickle.dumps(self._run(number), protocol=5) for number in numbers["item"].to_pylist()]
        return pa.table({"result": pa.array(results, pa.large_binary())})

    def _run(self, number: int) -> Any:
        try:
            return self.function(_get(self.jobs[number]))
        except RoadetaError as error:
            return error  # the user's to read as it is, and not worth a retry


def _put(value: Any) -> "ray.ObjectRef[Any]":
    """As bytes: Ray would hand arrays over read-only, and Numba would compile every kernel again for those."""
    return ray.put(pickle.dumps(value, protocol=5))


def _get(reference: "ray.ObjectRef[Any]") -> Any:
    return pickle.loads(ray.get(reference))
