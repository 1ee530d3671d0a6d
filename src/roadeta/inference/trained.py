"""A trained model with all that scoring needs, and the folder that stores it: JSON and plain arrays."""

import json
from dataclasses import asdict, dataclass, field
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
from roadeta.inference.estimator import Estimator, LiveStore
from roadeta.inference.observations import Attributes, live_events
from roadeta.inference.planning import Costs, Planning
from roadeta.live.graph import LiveGraph
from roadeta.live.series import live_window_s
from roadeta.model.gnn import Gnn
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.shape import Shape
from roadeta.roads.network import Network
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router
from roadeta.roads.timed_paths import Timetable

FORMAT = 1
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

    def plan(self, depart_at: Array, origin_lat: Array, origin_lon: Array, dest_lat: Array, dest_lon: Array) -> Routes:
        return self.planning.plan(depart_at, origin_lat, origin_lon, dest_lat, dest_lon)

    def planner_at(self, at: float) -> Planner:
        return self.planning.planner(int(self.planning.bands(np.array([at]))[0]))

    def live_store(self, observations: pl.DataFrame | None) -> LiveStore:
        """Live observations, ready for the estimator."""
        if observations is None:
            return LiveStore()
        return LiveStore(live_events(observations, self.estimator, self.codes))

    def save(self, folder: Path) -> None:
        estimator, timetable = self.estimator, self.estimator.timetable
        self.network.save(folder / "network")
        self.router.save(folder / "network")
        groups: dict[str, dict[str, Any]] = {
            "gnn": estimator.gnn.state_dict(),
            "roads": estimator.roads._asdict(),
            "watch": estimator.watch._asdict(),
            "costs": self.planning.costs._asdict(),
            "baselines": self.baselines,
            "model": {
                "typical_s": timetable.typical_s,
                "spread": estimator.spread,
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
            "calendar": asdict(timetable.calendar),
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
            if facts["format"] != FORMAT:
                raise InputError(f"The model in {folder} has format {facts['format']}. Upgrade roadeta to read it.")
            with np.load(folder / "model.npz", allow_pickle=False) as saved:
                stored = dict(saved)
            router = Router.load(folder / "network", Network.load(folder / "network"))
        except (OSError, json.JSONDecodeError, BadZipFile) as error:
            raise InputError(f"{folder} does not hold a whole roadeta model: {error}") from error

        def group(prefix: str, convert: Any = np.asarray) -> dict[str, Any]:
            return {name.split("/", 1)[1]: convert(v) for name, v in stored.items() if name.startswith(f"{prefix}/")}

        gnn = Gnn(Shape(**facts["shape"])).requires_grad_(False)
        gnn.load_state_dict(group("gnn", torch.from_numpy))
        own, calendar = group("model"), Calendar(**facts["calendar"])
        timetable = Timetable(router.network, calendar, own["typical_s"], tuple(facts["centre"]))
        roads = EncodedRoads(**group("roads", torch.from_numpy))
        return cls(
            Estimator(gnn, roads, timetable, LiveGraph(**group("watch")), own["spread"]),
            Planning(router, Costs(**group("costs")), calendar),
            Attributes(facts["attributes"], facts["default_attributes"]),
            Settings(**facts["settings"]),
            own["supersegment"],
            own["coverage"],
            facts["seen_since"],
            facts["seen_until"],
            group("baselines"),
            facts["version"],
        )
