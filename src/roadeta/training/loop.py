"""The one training loop. It runs a `Job` on any device and any number of workers."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import nn

from roadeta.model.gnn import Gnn
from roadeta.model.shape import Shape
from roadeta.training.checkpoint import Checkpoint, Progress
from roadeta.training.job import Job, Log, Result, RoadData, Stage, TrafficData, Weights
from roadeta.training.objective import Objective, Sample
from roadeta.training.road_batches import RoadBatches
from roadeta.training.route_batches import RouteBatches
from roadeta.training.traffic_batches import TrafficBatches
from roadeta.training.worker import Worker

CHECKS = 12  # validations, and checkpoints, in a stage that runs to its end
PATIENCE = 3  # so many without a further gain end it
WARM_UP_STEPS = 20
ALONE = Worker()


def train_loop(job: Job, log: Log, progress: Progress, worker: Worker = ALONE) -> Result:
    """Run a job from its start, and keep no checkpoints."""
    for checkpoint in run_steps(job, None, progress, worker):
        log_losses(job.stage, checkpoint.losses[-1:], log)
    return checkpoint.best


def run_steps(job: Job, start: Checkpoint | None, progress: Progress, worker: Worker = ALONE) -> Iterator[Checkpoint]:
    """Follow an exponential moving average of the weights, and keep it where it validates best."""
    stage, learner = job.stage, Learner(job, worker)
    if start:
        learner.restore(start)
    best, losses = (start.best, start.losses) if start else (Result(job.weights, 0), [(0, learner.validate())])
    for step in range(start.step + 1 if start else 1, stage.steps + 1):
        learner.learn(step)
        progress(stage.name, step, stage.steps)
        if step * CHECKS % stage.steps >= CHECKS:
            continue
        weights, averaged = weights_of(learner.gnn), weights_of(learner.averaged.gnn)
        parts = learner.validate()
        if not parts or sum(parts.values()) < sum(dict(losses)[best.step].values()):
            best = Result(averaged, step)
        losses = [*losses, (step, parts)]
        # A stage starts from a good model, which it may not beat until the learning rate has fallen.
        stalled = best.step > 0 and sum(checked > best.step for checked, _ in losses) == PATIENCE
        finished = step == stage.steps or stalled
        yield Checkpoint(step, weights, averaged, learner.optimiser_state(), best, losses, finished)
        if finished:
            break
    progress(stage.name, stage.steps, stage.steps)


def log_losses(stage: Stage, losses: list[tuple[int, dict[str, float]]], log: Log) -> None:
    for step, parts in losses:
        if parts:
            log({f"{stage.name}/{part}": loss for part, loss in parts.items()}, step)


class Learner:
    """One worker's model, its moving average and its optimiser."""

    def __init__(self, job: Job, worker: Worker) -> None:
        self.stage, self.worker = job.stage, worker
        self.batches = batches_of(job, worker)
        self.gnn, follower = frozen_gnn(job.shape, job.weights), frozen_gnn(job.shape, job.weights)
        for gnn in (self.gnn, follower):
            worker.place(gnn)
        for part in self.stage.trains:
            self.gnn.get_submodule(part).requires_grad_(True)
        self.objective, self.averaged = worker.share(Objective(self.gnn)), Objective(follower)
        self.optimiser = make_optimiser(self.gnn, self.stage)
        learned = {name: values for name, values in self.gnn.named_parameters() if values.requires_grad}
        self.learned, self.followers = list(learned.values()), [follower.get_parameter(name) for name in learned]

    def learn(self, step: int) -> None:
        """One step. Nothing in it reads a value back from the device."""
        self.find_gradients(step)
        nn.utils.clip_grad_norm_(self.learned, 1.0, foreach=True)
        for group in self.optimiser.param_groups:
            group["lr"] = self.stage.learning_rate * schedule(step, self.stage.steps)
        self.optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_([*self.followers], [*self.learned], max(8 / (step + 8), 0.002))

    def find_gradients(self, step: int) -> None:
        """Those of the step's whole batch, however many workers share it."""
        self.optimiser.zero_grad()
        torch.stack(list(self.objective(self.batches.training(step)).values())).sum().backward()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The moving average's loss in named parts; none if the job has no validation data."""
        losses = [self.averaged(sample) for sample in self._validation]
        if not losses:
            return {}
        mine = torch.stack([torch.stack(list(parts.values())) for parts in losses]).double().mean(0)
        return dict(zip(losses[0], self.worker.add_up(mine).tolist(), strict=True))

    @cached_property
    def _validation(self) -> list[Sample]:
        return list(self.batches.validation())

    def optimiser_state(self) -> Weights:
        states = self.optimiser.state_dict()["state"].items()
        return {f"{row}/{name}": values.cpu().numpy().copy() for row, own in states for name, values in own.items()}

    def restore(self, checkpoint: Checkpoint) -> None:
        _load(self.gnn, checkpoint.weights)
        _load(self.averaged.gnn, checkpoint.averaged)
        states: dict[int, dict[str, torch.Tensor]] = {}
        for key, values in checkpoint.optimiser.items():
            row, name = key.split("/")
            states.setdefault(int(row), {})[name] = torch.tensor(values)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})


def batches_of(job: Job, worker: Worker) -> RoadBatches | TrafficBatches | RouteBatches:
    if isinstance(job.data, RoadData):
        return RoadBatches(job.data, job.stage, frozen_gnn(job.shape, job.weights), worker)
    if isinstance(job.data, TrafficData):
        return TrafficBatches(job.data, job.stage, job.shape, worker)
    return RouteBatches(job.data, job.stage, worker)


def frozen_gnn(shape: Shape, weights: Weights) -> Gnn:
    gnn = Gnn(shape).requires_grad_(False)
    _load(gnn, weights)
    return gnn


def _load(gnn: Gnn, weights: Weights) -> None:
    gnn.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def weights_of(gnn: Gnn) -> Weights:
    return {name: values.cpu().numpy().copy() for name, values in gnn.state_dict().items()}


def make_optimiser(gnn: Gnn, stage: Stage) -> torch.optim.Optimizer:
    groups: dict[float, list[nn.Parameter]] = {}
    for name, parameter in gnn.named_parameters():
        if parameter.requires_grad:
            groups.setdefault(weight_decay(name, stage) if parameter.dim() > 1 else 0, []).append(parameter)
    options = [{"params": parameters, "weight_decay": decay} for decay, parameters in groups.items()]
    return torch.optim.AdamW(options, betas=(0.9, 0.98), fused=True)


def weight_decay(name: str, stage: Stage) -> float:
    is_tower = name.startswith(("head.origin.", "head.destination."))
    return stage.weight_decay + stage.tower_decay * is_tower + stage.road_decay * name.startswith("roads.")


def schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate: a linear rise, then half a cosine down to a tenth."""
    return min(step / WARM_UP_STEPS, 0.55 + 0.45 * math.cos(math.pi * step / steps))
