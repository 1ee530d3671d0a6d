"""The few graph operations that the layers are written in.

They run on DGL's kernels wherever its build has them, and on torch's indexing elsewhere: the published DGL is CPU-only.
Values are [nodes or edges, snapshots, features].
"""

import os
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array


@cache
def dgl() -> ModuleType:
    """DGL, which is slow to import, and which writes to the home folder unless it is told its backend."""
    os.environ["DGLBACKEND"] = "pytorch"
    import dgl

    return dgl


@dataclass(frozen=True, eq=False)
class Graph:
    source: Tensor  # int64 [edges]
    target: Tensor
    in_degree: Tensor  # float32 [nodes]: in the whole graph, even if this is a part of it
    out_degree: Tensor
    pooled: Tensor  # int64: the nodes that the global state listens to
    kernels: bool = True  # use DGL's

    @classmethod
    def of(cls, source: Array, target: Array, nodes: int, pooled: Array | None = None) -> "Graph":
        sources, targets = (torch.tensor(end, dtype=torch.int64) for end in (source, target))
        into, out_of = (torch.bincount(end, minlength=nodes).float() for end in (targets, sources))
        return cls(sources, targets, into, out_of, torch.arange(nodes) if pooled is None else torch.tensor(pooled))

    def to(self, device: torch.device) -> "Graph":
        moved = {
            name: value.to(device, non_blocking=True) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **moved, kernels=self.kernels and device.type == "cpu")

    @cached_property
    def reversed(self) -> "Graph":
        """The same edges in the same order, pointing the other way."""
        return Graph(self.target, self.source, self.out_degree, self.in_degree, self.pooled, self.kernels)

    @cached_property
    def _dgl(self) -> Any:
        return dgl().graph((self.source, self.target), num_nodes=len(self.in_degree))

    def _on_dgl(self, values: Tensor) -> bool:
        """DGL's kernels fail on empty arrays."""
        return self.kernels and len(self.source) > 0 and values.numel() > 0

    def add_ends(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        """For each edge, its source's value plus its target's."""
        if self._on_dgl(at_source):
            return dgl().ops.u_add_v(self._dgl, at_source, at_target)
        return at_source.index_select(0, self.source) + at_target.index_select(0, self.target)

    def from_sources(self, nodes: Tensor) -> Tensor:
        """For each edge, its source's value."""
        return nodes.index_select(0, self.source)

    def reduce(self, edges: Tensor, how: str = "sum") -> Tensor:
        """For each node, the sum, mean or max of the edges into it; zero if there are none."""
        degree = self.in_degree.view(-1, *[1] * (edges.dim() - 1))
        if how == "mean":
            return self.reduce(edges) / degree.clamp(min=1)
        if self._on_dgl(edges):
            reduced = dgl().ops.gspmm(self._dgl, "copy_rhs", how, None, edges)
            return reduced if how == "sum" else reduced.nan_to_num(neginf=0)
        zeros = edges.new_zeros(len(degree), *edges.shape[1:])
        if how == "sum":
            return zeros.index_add(0, self.target, edges)
        target = self.target.view(-1, *degree.shape[1:]).expand_as(edges)
        return zeros.scatter_reduce(0, target, edges, "amax", include_self=False)

    def propagate(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """For each node, the sum of its sources' values, each times its edge's weight [edges]."""
        values, weights = nodes.flatten(1), weights.to(nodes.dtype)[:, None]
        if self._on_dgl(values):
            return dgl().ops.u_mul_e_sum(self._dgl, values, weights).view(nodes.shape)
        return self.reduce(self.from_sources(values) * weights).view(nodes.shape)

    def softmax(self, scores: Tensor) -> Tensor:
        """Normalise scores over the edges into each node."""
        if self._on_dgl(scores):
            return dgl().ops.edge_softmax(self._dgl, scores)
        weights = (scores - self.reduce(scores.detach(), "max").index_select(0, self.target)).exp()
        return weights / self.reduce(weights).index_select(0, self.target)

    def around(self, seeds: Array, hops: int) -> tuple["Graph", Tensor, Tensor]:
        """The part in which `hops` blocks give the seeds the same states as in the whole, and its nodes and edges."""
        inside = torch.zeros(len(self.in_degree), dtype=torch.bool)
        frontier = torch.from_numpy(np.union1d(seeds, self.pooled.numpy()))
        inside[frontier] = True
        for _ in range(hops):
            reached = torch.cat([self._dgl.in_edges(frontier)[0], self._dgl.out_edges(frontier)[1]])
            frontier = reached[~inside[reached]].unique()
            inside[frontier] = True
        nodes = inside.nonzero().ravel()
        edges = self._dgl.out_edges(nodes, form="eid")
        edges = edges[inside[self.target[edges]]].sort().values
        position = torch.empty(len(inside), dtype=torch.int64)
        position[nodes] = torch.arange(len(nodes))
        ends = position[self.source[edges]], position[self.target[edges]]
        part = Graph(*ends, self.in_degree[nodes], self.out_degree[nodes], position[self.pooled], self.kernels)
        return part, nodes, edges
