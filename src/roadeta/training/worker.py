"""Where one worker of the training loop sits: on which device, and among how many others."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from roadeta.model.graph import Graph
from roadeta.model.layers import Processor


@dataclass(frozen=True)
class Worker:
    """With several workers, torch's default process group must join them."""

    device: str = "cpu"
    rank: int = 0
    workers: int = 1
    mixed_precision: bool = False

    @classmethod
    def here(cls, gpu: bool, mixed_precision: bool, rank: int = 0, workers: int = 1) -> "Worker":
        """On this process's current GPU, if one is wanted and there is one. Only a GPU uses mixed precision."""
        if gpu and torch.cuda.is_available():
            return cls(f"cuda:{torch.cuda.current_device()}", rank, workers, mixed_precision)
        return cls("cpu", rank, workers)

    def place(self, model: nn.Module) -> None:
        """Move a model here. Only the graph blocks, which do most of the work, compute in bfloat16.

        Their sums stay float32, as do seconds and losses: eight bits cannot tell 600 s from 602 s.
        """
        model.to(self.device)
        if self.mixed_precision:
            for blocks in model.modules():
                if isinstance(blocks, Processor):
                    autocast = torch.autocast(torch.device(self.device).type, torch.bfloat16)
                    blocks.forward = autocast(blocks.forward)  # type: ignore[method-assign]

    def fetch(self, value: Any) -> Any:
        """Copy the tensors and graphs in nested named tuples here, without waiting for the device."""
        device = torch.device(self.device)
        if device.type == "cpu":
            return value
        if isinstance(value, Tensor):
            return (value.pin_memory() if device.type == "cuda" else value).to(device, non_blocking=True)
        if isinstance(value, Graph):
            parts = {part.name: self.fetch(getattr(value, part.name)) for part in fields(value)}
            return replace(value, **parts).to(device)
        return type(value)(*map(self.fetch, value)) if isinstance(value, tuple) else value

    def share(self, model: nn.Module) -> nn.Module:
        """The model, with gradients that add up over the workers, as their shares of the loss do."""
        if self.workers == 1:
            return model
        # Some layers leave parameters unused: without messages, nothing reads an edge's state.
        shared = DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)
        shared.register_comm_hook(None, _add_gradients)
        return shared

    def add_up(self, values: Tensor) -> Tensor:
        """The sum over the workers. All get the same bits, so all take the same decisions."""
        if self.workers > 1:
            distributed.all_reduce(values)
        return values


def _add_gradients(state: None, bucket: distributed.GradBucket) -> Future[Tensor]:  # type: ignore[name-defined]
    """In place of DDP's mean. DDP checks these annotations."""
    return distributed.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])
