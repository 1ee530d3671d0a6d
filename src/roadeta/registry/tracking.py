"""Runs: what a training was told, what it read and how well it did. Nothing logged names a vehicle, trip or file."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from mlflow import MlflowException
from mlflow.entities import Metric, Param

from roadeta.core.observations import Day
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import INPUTS, OUTPUTS, Settings
from roadeta.inference.trained import TrainedModel
from roadeta.registry import embedded
from roadeta.registry.abandoned import end_abandoned, ending
from roadeta.registry.locks import digest
from roadeta.registry.packaging import write_package
from roadeta.registry.store import index_aliases, unless_taken, without_secrets
from roadeta.registry.versions import Registry, Version, open_registry

_SEND_EVERY_S = 15


@dataclass
class Run:
    """An open MLflow run."""

    registry: Registry
    id: str
    settings: Settings
    _unsent: list[Metric] = field(default_factory=list)
    _sent_at: float = field(default_factory=time.monotonic)

    def log(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Log figures. They are sent in batches, so that a server's short absence does not end a long training."""
        now_ms = int(time.time() * 1000)
        self._unsent += [Metric(_key(name), float(value), now_ms, step) for name, value in metrics.items()]
        if time.monotonic() - self._sent_at > _SEND_EVERY_S:
            with suppress(MlflowException):
                self.send()
            self._sent_at = time.monotonic()

    def send(self) -> None:
        """Send the figures that `log` holds."""
        if self._unsent:
            self.registry.client.log_batch(self.id, metrics=self._unsent)
            self._unsent = []
            index_aliases(self.registry.client)

    def log_file(self, path: Path) -> None:
        """Attach a file, such as a report."""
        self.registry.client.log_artifact(self.id, str(path))

    def log_data(self, days: Sequence[Day], dropped: Mapping[str, int]) -> None:
        """Log each day's fingerprint and counts, and what was dropped."""
        rows = {str(day.date): {"fingerprint": day.fingerprint, **day.counts} for day in days}
        self.registry.client.log_dict(self.id, {"days": rows, "dropped": dict(dropped)}, "data.json")
        self.tag({"data": data_fingerprint(days)})
        self.log({"data/days": len(days)} | {f"dropped/{reason}": count for reason, count in dropped.items()})

    def tag(self, tags: Mapping[str, str]) -> None:
        """Tag the run."""
        for key, value in tags.items():
            self.registry.client.set_tag(self.id, key, value)

    @contextmanager
    def child(self, settings: Settings, name: str = "trial") -> Iterator["Run"]:
        """A run nested in this one."""
        with start_run(self.registry, settings, name, {"mlflow.parentRunId": self.id}) as run:
            yield run

    def register(
        self,
        model: TrainedModel,
        days: Sequence[Day],
        metrics: Mapping[str, float],
        *,
        tags: Mapping[str, str] | None = None,
        beats: int | None = None,
        once: bool = False,
        sound: bool = True,
    ) -> Version:
        """Register the run's model, and set its `version`. `Registry.add` says which alias it gets."""
        self.log(metrics)
        self.send()
        with scratch_folder() as scratch:
            folder = scratch / "model"
            write_package(model, {day.date: day.fingerprint for day in days}, folder)
            self.registry.client.log_artifacts(self.id, str(folder), "model")
        zone = ZoneInfo(model.zone)
        facts = {
            "inputs": inputs_fingerprint(days, self.settings),
            "last_day": days[-1].date.isoformat(),
            "seen_since": datetime.fromtimestamp(model.seen_since, zone).isoformat(timespec="seconds"),
            "seen_until": datetime.fromtimestamp(model.seen_until, zone).isoformat(timespec="seconds"),
            **{name: f"{metrics[name]:.2f}" for name in ("mae_s", "bad_pct", "coverage_pct") if name in metrics},
            **(tags or {}),
        }
        version = self.registry.add(self.id, facts, promote=self.settings.promote, beats=beats, once=once, sound=sound)
        model.version = str(version.number)
        return version


@contextmanager
def training_run(settings: Settings, command: str = "train") -> Iterator[Run]:
    """Open a run in the experiment called `settings.name`."""
    with open_registry(settings.name) as registry, start_run(registry, settings, command) as run:
        yield run


@contextmanager
def start_run(registry: Registry, settings: Settings, name: str, tags: dict[str, str] | None = None) -> Iterator[Run]:
    """Open a run and log its settings. It ends as finished, or as failed if its body raises."""
    client = registry.client
    embedded.require_writable()
    end_abandoned(client)
    run = Run(registry, client.create_run(_experiment(registry), tags=tags, run_name=name).info.run_id, settings)
    with ending(client, run.id):
        client.log_batch(run.id, params=[Param(key, value) for key, value in _parameters(settings).items()])
        index_aliases(client)
        yield run
        run.send()


def log_drift(registry: Registry, day: date, metrics: Mapping[str, float]) -> None:
    """Add a day to the `monitoring` run, whose charts show the champion's error over time. A step is a day."""
    client, experiment = registry.client, _experiment(registry)
    runs = client.search_runs([experiment], "attributes.run_name = 'monitoring'", order_by=["start_time ASC"])
    run_id = (runs[0] if runs else client.create_run(experiment, run_name="monitoring")).info.run_id
    step = (day - date(1970, 1, 1)).days
    noon_ms = step * 86_400_000 + 43_200_000
    client.log_batch(
        run_id, metrics=[Metric(_key(name), float(value), noon_ms, step) for name, value in metrics.items()]
    )
    client.set_terminated(run_id)


def data_fingerprint(days: Sequence[Day]) -> str:
    """A hash of these days' content."""
    return digest([(day.date, day.fingerprint) for day in days])


def inputs_fingerprint(days: Sequence[Day], settings: Settings) -> str:
    """A hash of all that decides what a training makes of these days."""
    learning = settings.model_dump(include={"seed", "gnn", "training", "routing", "nightly"})
    learning |= settings.model_dump(include={"calendar"}, exclude_defaults=True)  # so that stored hashes still match
    return digest([data_fingerprint(days), learning])


def _experiment(registry: Registry) -> str:
    client = registry.client
    if client.get_experiment_by_name(registry.name) is None:
        location = embedded.artifacts().as_uri() if embedded.in_use() else None
        with unless_taken():
            client.create_experiment(registry.name, location, {embedded.OUR_EXPERIMENT: "true"})
    return client.get_experiment_by_name(registry.name).experiment_id  # type: ignore[union-attr]


def _parameters(settings: Settings) -> dict[str, str]:
    """A file's name can be a vehicle's id, and a URL can hold a password, so sources are only counted."""
    counts = {name: _count(getattr(settings, name)) for name in INPUTS}
    sources = {name: f"{count} given" for name, count in counts.items() if count}
    return sources | dict(_flatten(settings.model_dump(mode="json", exclude={*INPUTS, *OUTPUTS, "model"}), ""))


def _count(sources: Any) -> int:
    return len(sources) if isinstance(sources, list) else int(sources is not None)


def _flatten(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value not in (None, []):
            yield _key(prefix + name), without_secrets(str(value))[:6000]


def _key(name: str) -> str:
    """A name in the characters that MLflow allows."""
    return re.sub(r"[^\w./ -]", "_", name.replace(": ", "/"))[:250].strip("./")
