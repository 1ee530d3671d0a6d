import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.registry.store import MlflowClient  # through roadeta, which turns MLflow's telemetry off
from roadeta.registry.tracking import start_run
from roadeta.registry.versions import HOLD, Registry, open_registry


@pytest.fixture
def registry():
    with open_registry("fleet") as registry:
        yield registry


def new_run(registry):
    with start_run(registry, Settings(), "train") as run:
        return run.id


def add(registry, inputs="a", *, promote=False, beats=None, once=False):
    return registry.add(new_run(registry), {"inputs": inputs}, promote=promote, beats=beats, once=once)


def aliases(registry):
    return {version.number: version.aliases for version in registry.versions()}


class Died(BaseException):
    pass


class DyingClient(MlflowClient):
    """Dies after so many writes to the real store."""

    WRITES = ("create_", "set_", "delete_", "log_")

    def __init__(self, uri, writes):
        super().__init__(uri, uri)
        self.writes = writes

    def __getattribute__(self, name):
        if name.startswith(DyingClient.WRITES):
            self.writes -= 1
            if self.writes < 0:
                raise Died
        return super().__getattribute__(name)


def test_the_first_version_is_champion_and_later_ones_challenge_unless_promoted(registry):
    for promote in (False, False, False, True):
        add(registry, promote=promote)
    assert aliases(registry) == {1: (), 2: (), 3: ("challenger",), 4: ("champion",)}


def test_a_win_counts_only_against_the_current_champion(registry):
    add(registry)
    assert add(registry, "b", beats=1).is_champion
    assert not add(registry, "c", beats=1).is_champion


def test_rollbacks_go_back_through_the_champions_and_skip_challengers(registry):
    for promote in (True, False, True, False, True):
        add(registry, promote=promote)
    assert [registry.roll_back().number for _ in range(2)] == [3, 1]
    with pytest.raises(InputError, match="no way back"):
        registry.roll_back()


def test_a_rollback_holds_wins_back_until_a_promotion_by_hand(registry):
    add(registry)
    add(registry, promote=True)
    registry.roll_back()
    assert add(registry, beats=1).aliases == ("challenger",)
    assert registry.promote(3).aliases == ("champion",)
    assert HOLD not in registry.tags()
    assert add(registry, beats=3).is_champion


@pytest.mark.parametrize("is_first", [True, False])
def test_after_a_death_at_any_write_a_rerun_leaves_one_whole_version(registry, is_first):
    for writes in itertools.count():
        own = Registry(registry.client, f"dies after {writes}")
        earlier = 0 if is_first else add(own, "earlier").number
        options = {"promote": False, "beats": earlier or None, "once": not is_first}
        dying = Registry(DyingClient(registry.client.tracking_uri, writes), own.name)
        try:
            dying.add(new_run(own), {"inputs": "new"}, **options)
            break
        except Died:
            assert is_first or own.champion()
        version = own.add(new_run(own), {"inputs": "new"}, **options)
        assert (version.number, version.aliases) == (earlier + 1, ("champion",))
        assert len(own.versions()) == earlier + 1
        assert "pending" not in version.tags
    assert writes >= 4


def test_the_same_work_registered_at_once_makes_one_version(registry):
    add(registry)
    with ThreadPoolExecutor(4) as pool:
        numbers = set(pool.map(lambda _: add(registry, "b", beats=1, once=True).number, range(4)))
    assert numbers == {2}
    assert aliases(registry) == {1: (), 2: ("champion",)}


@pytest.mark.parametrize("name", ["O'Hare vans", "Köln_2024.v2", "a' OR name != 'b"])
def test_an_odd_name_is_only_a_name(registry, name):
    add(registry)
    own = Registry(registry.client, name)
    add(own)
    assert aliases(own) == {1: ("champion",)}


@pytest.mark.parametrize("name", ["a/b", "a@b", "..", " ", "x" * 201, "a\nb"])
def test_a_name_that_no_uri_can_hold_is_refused(name):
    with pytest.raises(InputError, match="cannot name a model"), open_registry(name):
        pass
