"""The versions of one registered name, and its `champion` and `challenger` aliases.

MLflow has no transactions across calls. So a version is created only once its files are uploaded, with a `pending` tag
that says which alias it is to get, and whoever next changes the registry finishes a version that a crash left pending.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient, MlflowException
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from roadeta.core.errors import InputError
from roadeta.registry import embedded
from roadeta.registry.abandoned import end_abandoned
from roadeta.registry.folder import VERSION_FILE
from roadeta.registry.locks import lock
from roadeta.registry.store import connect, entries, unless_taken, without_secrets

CHAMPION, CHALLENGER = "champion", "challenger"
HOLD = "hold"  # a tag on the name, from a rollback until the next promotion by hand


@dataclass(frozen=True)
class Version:
    """A registered version."""

    number: int
    run_id: str
    source: str
    created_at: float
    aliases: tuple[str, ...]
    tags: dict[str, str]

    @property
    def is_champion(self) -> bool:
        """Whether the bare name means this version."""
        return CHAMPION in self.aliases


@dataclass(frozen=True)
class Registry:
    """One name in the model registry."""

    client: MlflowClient
    name: str

    def versions(self) -> list[Version]:
        """Every version, oldest first."""
        entry = self._entry()
        if entry is None:
            return []
        # MLflow's filters have no escapes, but they take either kind of quote.
        query = f'name = "{self.name}"' if "'" in self.name else f"name = '{self.name}'"
        found = page = self.client.search_model_versions(query)
        while page.token:
            page = self.client.search_model_versions(query, page_token=page.token)
            found += page
        return sorted((_version(row, entry) for row in found), key=lambda version: version.number)

    def find(self, which: str | int) -> Version:
        """The version with this number or alias, or the `latest`."""
        versions = self.versions()
        if not versions:
            known = ", ".join(names(self.client)) or "none"
            place = without_secrets(embedded.tracking_uri())
            raise InputError(f"No model is named '{self.name}' in {place}. Registered names: {known}.")
        for version in reversed(versions):
            if str(which) in ("latest", str(version.number), *version.aliases):
                return version
        raise InputError(f"'{self.name}' has no version {which}. `roadeta models list` shows its versions.")

    def champion(self) -> Version | None:
        """The champion, if there is one."""
        return next((version for version in self.versions() if version.is_champion), None)

    def download(self, version: Version, folder: Path) -> None:
        """Copy a version's files to a new folder."""
        folder.mkdir()
        get_artifact_repository(version.source, self.client.tracking_uri).download_artifacts("", str(folder))

    def tags(self) -> dict[str, str]:
        """The tags on the name itself."""
        entry = self._entry()
        return dict(entry.tags) if entry else {}

    def set_tag(self, key: str, value: str | None) -> None:
        """Tag the name itself, or remove a tag."""
        if value is not None:
            self._create()
            self.client.set_registered_model_tag(self.name, key, value)
        elif key in self.tags():
            self.client.delete_registered_model_tag(self.name, key)

    def add(
        self, run_id: str, tags: dict[str, str], *, promote: bool, beats: int | None, once: bool, sound: bool = True
    ) -> Version:
        """Register the model that a run has uploaded.

        It becomes the champion if `promote` is set, if it is `sound` and there is none, or if the version that it
        `beats` is still the champion and there is no hold.
        With `once`, an earlier version with the same `inputs` tag stands in for it.
        """
        with self.changing() as recovered:
            if twin := _same_inputs(self.versions() if once else recovered, tags):
                return self.find(twin.number)
            self._create()
            pending = "promote" if promote else f"beats {beats}" if beats else "first" if sound else "unsound"
            source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
            created = self.client.create_model_version(self.name, source, run_id, tags | {"pending": pending})
            version = self.find(created.version)
            # Another machine may have registered the same work meanwhile, or a retried request may have landed twice.
            rivals = [rival for rival in self.versions() if once or rival.run_id == run_id]
            if (twin := _same_inputs(rivals, tags)) and twin.number < version.number:
                self.client.delete_model_version(self.name, created.version)
                version = twin
            self._finish(version)
            return self.find(version.number)

    def promote(self, which: str | int) -> Version:
        """Make a version the champion, and end any hold."""
        with self.changing():
            self._crown(self.find(which))
            self.set_tag(HOLD, None)
            return self.find(CHAMPION)

    def roll_back(self) -> Version:
        """Bring back the version that the champion replaced, and hold automatic promotion."""
        with self.changing():
            champion = self.find(CHAMPION)
            if "replaced" not in champion.tags:
                raise InputError(f"Version {champion.number} of '{self.name}' replaced none: there is no way back.")
            earlier = self.find(champion.tags["replaced"])
            self.set_tag(HOLD, f"version {champion.number} was rolled back")
            self.client.set_registered_model_alias(self.name, CHAMPION, str(earlier.number))
            return self.find(CHAMPION)

    @contextmanager
    def changing(self) -> Iterator[list[Version]]:
        """Keep other processes from changing the aliases. Yields the versions that a crash had left unfinished."""
        embedded.require_writable()
        with lock("aliases", self.name):
            end_abandoned(self.client)
            unfinished = [version for version in self.versions() if "pending" in version.tags]
            for version in unfinished:
                self._finish(version)
            yield unfinished

    def _finish(self, version: Version) -> None:
        """Give a pending version its alias. Every step may be repeated."""
        if (pending := version.tags.get("pending")) is None:
            return
        number = str(version.number)
        self.client.log_text(version.run_id, number, f"model/{VERSION_FILE}")
        champion = self.champion()
        if pending == "promote":
            self._crown(version)
            self.set_tag(HOLD, None)
        elif champion is None and pending == "unsound":
            self.client.set_registered_model_alias(self.name, CHALLENGER, number)
        elif champion is None or (pending == f"beats {champion.number}" and HOLD not in self.tags()):
            self._crown(version)
        elif champion.number != version.number:
            self.client.set_registered_model_alias(self.name, CHALLENGER, number)
        self.client.delete_model_version_tag(self.name, number, "pending")

    def _crown(self, version: Version) -> None:
        champion = self.champion()
        if champion and champion.number != version.number:
            self.client.set_model_version_tag(self.name, str(version.number), "replaced", champion.number)
        self.client.set_registered_model_alias(self.name, CHAMPION, str(version.number))
        if CHALLENGER in version.aliases:
            self.client.delete_registered_model_alias(self.name, CHALLENGER)

    def _create(self) -> None:
        if self._entry() is None:
            with unless_taken():
                self.client.create_registered_model(self.name, description="Travel times, trained by roadeta.")

    def _entry(self) -> RegisteredModel | None:
        try:
            return self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise


@contextmanager
def open_registry(name: str) -> Iterator[Registry]:
    """Connect to a name, which need not exist yet."""
    check_name(name)
    with connect() as client:
        yield Registry(client, name)


def check_name(name: str) -> None:
    """Refuse a name that MLflow could not store, search for or put in a `models:/` URI."""
    if not 0 < len(name.strip(" .")) <= len(name) <= 200 or not name.isprintable() or set(name) & set('/\\:@"%?#'):
        raise InputError(f'{name!r} cannot name a model. Use up to 200 characters, and none of / \\ : @ " % ? #.')


def names(client: MlflowClient) -> list[str]:
    """Every registered name."""
    return [entry.name for entry in entries(client)]


def _same_inputs(versions: list[Version], tags: dict[str, str]) -> Version | None:
    return next((version for version in versions if version.tags.get("inputs") == tags["inputs"]), None)


def _version(row: ModelVersion, entry: RegisteredModel) -> Version:
    aliases = tuple(alias for alias, number in entry.aliases.items() if int(number) == int(row.version))
    created_at = row.creation_timestamp / 1000
    return Version(int(row.version), row.run_id or "", row.source or "", created_at, aliases, dict(row.tags))
