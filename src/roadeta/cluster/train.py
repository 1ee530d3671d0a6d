"""The training loop on Ray Train.

Workers take longer to start than most stages take to run, so one group serves a whole training. The driver posts each
stage's job to a `JobQueue`, and collects the checkpoints that the first worker posts there. When Ray Train replaces the
group after a loss, the new workers find the job and its latest checkpoint in the queue. Nothing goes through a disk.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Condition
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from roadeta.cluster.session import Cluster, describe, this_node
from roadeta.core.errors import RoadetaError
from roadeta.core.scratch import scratch_folder
from roadeta.training.checkpoint import Checkpoint, Progress
from roadeta.training.job import Job

LEAVING_S = 10  # for Ray Train to hand back what it reserved


class Assignment(NamedTuple):
    number: int
    job: "ray.ObjectRef[Any]"
    checkpoint: Checkpoint | None


class JobQueue:
    """An actor, with a thread for each caller."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._assignment: Assignment | None = None  # while it is unfinished
        self._reports: deque[tuple[Checkpoint, str]] = deque()
        self._closed = False

    def assign(self, assignment: Assignment) -> None:
        with self._changed:
            self._assignment = assignment
            self._changed.notify_all()

    def next_assignment(self, after: int) -> Assignment | None:
        """Wait for a later one; None when the training is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._assignment and self._assignment.number > after))
            return self._assignment

    def report(self, checkpoint: Checkpoint, device: str) -> None:
        with self._changed:
            if self._assignment:
                self._assignment = None if checkpoint.finished else self._assignment._replace(checkpoint=checkpoint)
            self._reports.append((checkpoint, device))
            self._changed.notify_all()

    def next_report(self) -> tuple[Checkpoint, str]:
        with self._changed:
            self._changed.wait_for(lambda: self._reports)
            return self._reports.popleft()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def run_workers(self, cluster: Cluster, mixed_precision: bool) -> None:
        """Run the workers until the queue closes. They belong to this actor, so they end when it does."""
        from roadeta.cluster.workers import fit

        with scratch_folder(cluster.scratch) as storage:
            fit(ray.get_runtime_context().current_actor, cluster, mixed_precision, str(storage))


@dataclass
class WorkerGroup:
    """The driver's side: a `Runner`."""

    queue: Any
    running: "ray.ObjectRef[Any]"
    assigned: int = 0
    device: str = ""  # what the first worker has trained on

    def __call__(self, job: Job, start: Checkpoint | None, progress: Progress) -> Iterator[Checkpoint]:
        self.assigned += 1
        progress(job.stage.name, start.step if start else 0, job.stage.steps)
        self._wait(self.queue.assign.remote(Assignment(self.assigned, ray.put(job), start)))
        while True:
            checkpoint, self.device = self._wait(self.queue.next_report.remote())
            progress(job.stage.name, job.stage.steps if checkpoint.finished else checkpoint.step, job.stage.steps)
            yield checkpoint
            if checkpoint.finished:
                return

    def _wait(self, answer: "ray.ObjectRef[Any]") -> Any:
        """While the queue is open, the workers end only by failing."""
        try:
            (first,), _ = ray.wait([answer, self.running])
            return ray.get(first)
        except RayError as error:
            raise RoadetaError(f"Training on Ray failed. Run it again to resume. {describe(error)}") from error


@contextmanager
def start_workers(cluster: Cluster, mixed_precision: bool) -> Iterator[WorkerGroup]:
    """The workers start in the background, while the driver prepares the first job."""
    threads = (cluster.retries + 1) * cluster.workers + 4  # a lost worker's call may still be waiting
    queue: Any = ray.remote(JobQueue).options(num_cpus=0, max_concurrency=threads, label_selector=this_node()).remote()
    try:
        group = WorkerGroup(queue, queue.run_workers.remote(cluster, mixed_precision))
        yield group
        queue.close.remote()
        ray.wait([group.running], timeout=LEAVING_S)
    finally:
        ray.kill(queue)
