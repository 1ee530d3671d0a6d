"""The one training loop. It runs a `Job`, with torch and DGL alone."""

import copy
import math
from collections.abc import Callable

import torch
from torch import nn

from roadeta.model.gnn import Gnn
from roadeta.model.shape import Shape
from roadeta.training.batches import Batches, Sample
from roadeta.training.job import Job, Log, Result, Stage, Weights
from roadeta.training.objective import Objective

CHECKS = 12  # validations in a stage that runs to its end
PATIENCE = 3  # so many without a gain end it
WARM_UP_STEPS = 20
EMBEDDING_RATE = 4  # each row is seen seldom, so it learns this much faster


def train_loop(job: Job, log: Log, progress: Callable[[str, int, int], None]) -> Result:
    """Follow an exponential moving average of the weights, and keep it where it validates best."""
    stage = job.stage
    gnn = frozen_gnn(job.shape, job.weights)
    for part in stage.trains:
        gnn.get_submodule(part).requires_grad_(True)
    batches, objective, optimiser = Batches(job, gnn), Objective(gnn), make_optimiser(gnn, stage)
    averaged = Objective(copy.deepcopy(gnn))
    learned, followers = ([p for p in model.parameters() if p.requires_grad] for model in (gnn, averaged))
    validation = list(batches.validation())
    best, best_loss, misses = Result(job.weights, 0), sum(validate(averaged, validation).values()), 0
    for step in range(1, stage.steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * schedule(step, stage.steps)
        optimiser.zero_grad()
        torch.stack(list(objective(batches.training(step)).values())).sum().backward()
        nn.utils.clip_grad_norm_(learned, 1.0, foreach=True)
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(followers, learned, max(8 / (step + 8), 0.002))
        progress(stage.name, step, stage.steps)
        if validation and step * CHECKS % stage.steps < CHECKS:
            losses = validate(averaged, validation)
            log({f"{stage.name}/{part}": loss for part, loss in losses.items()}, step)
            misses += 1
            if sum(losses.values()) < best_loss:
                best, best_loss, misses = Result(weights_of(averaged.gnn), step), sum(losses.values()), 0
            if misses == PATIENCE:
                break
    progress(stage.name, stage.steps, stage.steps)
    return best if validation else Result(weights_of(averaged.gnn), stage.steps)


def frozen_gnn(shape: Shape, weights: Weights) -> Gnn:
    gnn = Gnn(shape).requires_grad_(False)
    gnn.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return gnn


def weights_of(gnn: Gnn) -> Weights:
    return {name: values.cpu().numpy().copy() for name, values in gnn.state_dict().items()}


def make_optimiser(gnn: Gnn, stage: Stage) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in gnn.named_parameters():
        if parameter.requires_grad:
            peak = stage.learning_rate * (EMBEDDING_RATE if "embedding" in name else 1)
            groups.setdefault((peak, stage.weight_decay * (parameter.dim() > 1)), []).append(parameter)
    settings = [{"params": members, "peak": peak, "weight_decay": decay} for (peak, decay), members in groups.items()]
    return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True)


def schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate: a linear rise, then half a cosine down to a tenth."""
    return min(step / WARM_UP_STEPS, 0.55 + 0.45 * math.cos(math.pi * step / steps))


@torch.no_grad()
def validate(objective: Objective, samples: list[Sample]) -> dict[str, float]:
    losses = [objective(sample) for sample in samples]
    return {part: sum(float(loss[part]) for loss in losses) / len(losses) for part in (losses[0] if losses else ())}
