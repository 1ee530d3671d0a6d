import pytest

from roadeta.evaluation.gate import decide
from roadeta.registry.versions import open_registry
from roadeta.workflows import retrain
from tests.depot import NAME, versions

pytest_plugins = ["tests.depot"]


@pytest.fixture
def level_night(depot, monkeypatch):
    """A depot whose champion, version 2, passed the gate without beating version 1."""
    with monkeypatch.context() as patch:
        patch.setattr(retrain, "decide", lambda *given: decide(*given)._replace(keeps_reference=True))
        assert depot.land(3).night().frame.row(0) == ("promoted", 2, 2)
    return depot


def test_a_challenger_is_compared_with_the_champions_reference_too(level_night):
    level_night.land(4).night()
    tags = versions()[-1].tags
    assert (tags["parent"], tags["gate.reference"]) == ("2", "1")
    assert tags["gate.worse_than_reference_pct"] != tags["gate.worse_pct"]


def test_the_champion_takes_the_place_of_a_deleted_reference(level_night):
    with open_registry(NAME) as registry:
        registry.client.delete_model_version(NAME, "1")
    assert level_night.land(4).night().frame.row(0) == ("promoted", 3, 3)
    assert versions()[-1].tags["gate.reference"] == "2"
