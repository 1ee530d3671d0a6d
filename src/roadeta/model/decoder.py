"""The segment decoder: mean seconds for any step at any time, as road × clock × traffic."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.core.calendar import BANDS, MOMENT_FEATURES, WEEKDAY_FEATURES
from roadeta.history.floor import above_floor
from roadeta.model.batch import Batch
from roadeta.model.layers import zeroed
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.shape import SEGMENT_RANK, TURN_RANK, Shape

WIDTH, LEARNED_WIDTH = 48, 16
CLOCK_WIDTH = MOMENT_FEATURES.shape[1] + LEARNED_WIDTH
MOST_LOG_S = 11.0  # most of a day


class Clocks(NamedTuple):
    mix: Tensor  # [clocks, 1 + SEGMENT_RANK]: a one, then how strong each daily pattern is
    state: Tensor  # [clocks, CLOCK_WIDTH]: for the route head


class Clock(nn.Module):
    """Local time, weekday, holiday and the trip's attributes."""

    heeded: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("heeded", torch.ones(MOMENT_FEATURES.shape[1]), persistent=False)
        self.heeded[-WEEKDAY_FEATURES:] = shape.weekdays
        self.moment = nn.Linear(MOMENT_FEATURES.shape[1], WIDTH)
        self.attributes = nn.ModuleList(
            nn.Embedding(1 + count, WIDTH, padding_idx=0) for count in shape.attribute_values
        )
        for parameter in self.attributes.parameters():
            nn.init.zeros_(parameter)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.mix = zeroed(WIDTH, SEGMENT_RANK)
        self.state = nn.Linear(WIDTH, LEARNED_WIDTH)

    def forward(self, moments: Tensor, attributes: Tensor) -> Clocks:
        moments = moments * self.heeded
        hidden = self.moment(moments)
        for column, embedding in enumerate(self.attributes):
            hidden = hidden + 4 * embedding(attributes[:, column])
        hidden = functional.silu(self.hidden(functional.silu(hidden)))
        mix = self.mix(hidden) + functional.pad(moments[:, : len(BANDS)], (0, SEGMENT_RANK - len(BANDS)))
        return Clocks(functional.pad(mix, (1, 0), value=1), torch.cat([moments, self.state(hidden)], -1))


def step_seconds(roads: EncodedRoads, clocks: Clocks, batch: Batch) -> tuple[Tensor, Tensor]:
    """[steps]: the usual seconds on the driven part of each step's segment, and in the turn before it."""
    mix = clocks.mix.index_select(0, batch.clock)
    free_s = seconds(roads.segment.index_select(0, batch.segment), mix)
    segment_s = above_floor(free_s, roads.floor_s.index_select(0, batch.segment)) * batch.fraction
    if not len(roads.turn):
        return segment_s, torch.zeros_like(segment_s)
    return segment_s, seconds(roads.turn.index_select(0, batch.turn), mix[:, : 1 + TURN_RANK]) * batch.turning


def seconds(rows: Tensor, mix: Tensor) -> Tensor:
    return (rows * mix).sum(-1).clamp(-MOST_LOG_S, MOST_LOG_S).exp()
