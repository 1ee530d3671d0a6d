"""A trained model with all that scoring needs, and the folder that stores it: JSON and plain arrays."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl
import torch

from roadeta.core.arrays import Array
from roadeta.core.calendar import Calendar
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.history.season import Season
from roadeta.inference import format1
from roadeta.inference.calibration import Calibration, Method, kinds_of
from roadeta.inference.estimator import Estimator, RouteTimes, Trips
from roadeta.inference.format1_baselines import migrate_baselines
from roadeta.inference.history import HistoryTimes
from roadeta.inference.observations import Attributes, live_store
from roadeta.inference.planning import Costs, Planning
from roadeta.inference.traffic import ForecastTraffic
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import NodeHistory
from roadeta.live.series import live_window_s
from roadeta.live.store import LiveStore
from roadeta.model.gnn import Gnn
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.shape import Shape
from roadeta.roads.network import Network
from roadeta.roads.routing.router import Router
from roadeta.roads.timed_paths import Timetable

FORMAT = 2
# The settings that a model keeps. The others name inputs and outputs, and a file's name can be a vehicle's.
KEPT_SETTINGS = {"name", "attribute", "timezone", "seed", "roads", "routing", "matching", "gnn", "training"}


@dataclass(eq=False, repr=False)
class TrainedModel:
    estimator: Estimator
    planning: Planning
    codes: Attributes
    settings: Settings
    supersegment: Array  # int32 [segments]
    coverage: Array  # float32 [segments]: how often each was driven in training
    seen_since: float
    seen_until: float  # nothing later reached this model or its ancestors
    baselines: dict[str, Array] = field(default_factory=dict)  # what `evaluate` compares the model with
    version: str = ""

    def __post_init__(self) -> None:
        self.settings = Settings(**self.settings.model_dump(include=KEPT_SETTINGS))

    @property
    def router(self) -> Router:
        return self.planning.router

    @property
    def network(self) -> Network:
        return self.router.network

    @cached_property
    def undriven_m(self) -> Array:
        """[segments]: the length of those that training never saw driven, and zero for the others."""
        return self.network.length_m * (self.coverage == 0)

    @property
    def live_window_s(self) -> float:
        return live_window_s(self.estimator.gnn.shape.live_days)

    @property
    def zone(self) -> str:
        return self.planning.calendar.zone

    @property
    def attributes(self) -> dict[str, list[str]]:
        return self.codes.values

    @property
    def default_attributes(self) -> dict[str, str | None]:
        """The commonest value of each attribute in the trip logs; None stands for the pooled estimate."""
        return self.codes.defaults

    def encode_attributes(self, frame: pl.DataFrame) -> Array:
        return self.codes.encode(frame)

    def route_times(self, trips: Trips, store: LiveStore) -> RouteTimes:
        """Each kind of question by its own method. Live data moves history's answers as it does the plain sum."""
        estimator = self.estimator
        drives = estimator.timed(trips, store)
        times = estimator.drive_times(drives, store)
        if len(rows := np.flatnonzero(estimator.calibration.method[kinds_of(drives)] == Method.HISTORY)):
            drives, plain = drives.take(rows), times.take(rows)
            typical, calendar = self.codes.typical(drives.attributes), self.planning.calendar
            history = HistoryTimes.of(self.baselines).route_times(drives, typical, calendar, plain)
            today = plain.sum_s / estimator.drive_times(drives).sum_s
            history = history._replace(mean_s=history.mean_s * today, sum_s=history.sum_s * today)
            times.put(rows, plain.blend(history, plain.corrected))
        return times

    def answering_by(self, method: Method | Array) -> "TrainedModel":
        """A copy that answers every kind of question by this method, or each by its own."""
        calibration = self.estimator.calibration.answering_by(method)
        return replace(self, estimator=replace(self.estimator, calibration=calibration))

    def live_store(self, observations: pl.DataFrame | None) -> LiveStore:
        """Live observations, ready for the estimator."""
        if observations is None:
            return LiveStore()
        return live_store(observations, self.estimator, self.codes)

    def save(self, folder: Path) -> None:
        estimator, timetable = self.estimator, self.estimator.timetable
        traffic = estimator.traffic
        assert isinstance(traffic, ForecastTraffic), "a model of an earlier format is copied, never saved again"
        assert traffic.history
        self.network.save(folder / "network")
        self.router.save(folder / "network")
        groups: dict[str, dict[str, Any]] = {
            "gnn": estimator.gnn.state_dict(),
            "roads": estimator.roads._asdict(),
            "live_graph": traffic.graph._asdict(),
            "node_history": traffic.history._asdict(),
            "season": estimator.season._asdict(),
            "calibration": estimator.calibration._asdict(),
            "costs": self.planning.costs._asdict(),
            "baselines": self.baselines,
            "model": {
                "typical_s": timetable.typical_s,
                "ranks": traffic.ranks,
                "supersegment": self.supersegment,
                "coverage": self.coverage,
            },
        }
        arrays = {f"{group}/{name}": values for group, named in groups.items() for name, values in named.items()}
        np.savez(folder / "model.npz", allow_pickle=False, **arrays)
        facts = {
            "format": FORMAT,
            "version": self.version,
            "seen_since": self.seen_since,
            "seen_until": self.seen_until,
            "calendar": timetable.calendar.to_json(),
            "centre": timetable.centre,
            "attributes": self.attributes,
            "default_attributes": self.default_attributes,
            "shape": asdict(estimator.gnn.shape),
            "settings": self.settings.model_dump(mode="json", include=KEPT_SETTINGS),
        }
        (folder / "model.json").write_text(json.dumps(facts, indent=2))

    @classmethod
    def load(cls, folder: Path) -> "TrainedModel":
        try:
            facts = json.loads((folder / "model.json").read_text())
            if facts["format"] > FORMAT:
                raise InputError(f"The model in {folder} has format {facts['format']}. Upgrade roadeta to read it.")
            with np.load(folder / "model.npz", allow_pickle=False) as saved:
                stored = dict(saved)
            router = Router.load(folder / "network", Network.load(folder / "network"))
        except (OSError, json.JSONDecodeError, BadZipFile) as error:
            raise InputError(f"{folder} does not hold a whole roadeta model: {error}") from error

        groups: dict[str, dict[str, Array]] = defaultdict(dict)
        for name, values in stored.items():
            group, _, part = name.partition("/")
            groups[group][part] = values
        own, calendar = groups["model"], Calendar.from_json(facts["calendar"])
        timetable = Timetable(router.network, calendar, own["typical_s"], tuple(facts["centre"]))
        load_estimator = _load_estimator
        if facts["format"] == 1:
            load_estimator, groups["baselines"] = (
                format1.load_estimator,
                migrate_baselines(groups["baselines"], router.network),
            )
        return cls(
            load_estimator(facts, groups, timetable),
            Planning(router, Costs(**groups["costs"]), calendar, timetable.typical_s),
            Attributes(facts["attributes"], facts["default_attributes"]),
            Settings(**facts["settings"]),
            own["supersegment"],
            own["coverage"],
            facts["seen_since"],
            facts["seen_until"],
            groups["baselines"],
            facts["version"],
        )


def _load_estimator(facts: dict[str, Any], groups: dict[str, dict[str, Array]], timetable: Timetable) -> Estimator:
    def tensors(group: str) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(values) for name, values in groups[group].items()}

    gnn = Gnn(Shape(**facts["shape"])).requires_grad_(False)
    gnn.load_state_dict(tensors("gnn"))
    graph, history = LiveGraph(**groups["live_graph"]), NodeHistory(**tensors("node_history"))
    traffic = ForecastTraffic(
        gnn.traffic, graph, history, timetable.calendar, gnn.shape.live_days, groups["model"]["ranks"]
    )
    roads, season = EncodedRoads(**tensors("roads")), Season(**groups["season"])
    return Estimator(gnn, roads, timetable, season, traffic, Calibration(**groups["calibration"]))
