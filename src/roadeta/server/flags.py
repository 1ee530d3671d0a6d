"""The flags of `score` and `matrix`, as the parameters of a request."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from roadeta.core.settings.load import load_settings
from roadeta.scoring.forecast import MAX_HORIZON_MIN
from roadeta.scoring.scorer import Scorer
from roadeta.server.http import Request, invalid
from roadeta.server.rows import is_now
from roadeta.server.served import Served

MATRIX_FLAGS = ("attribute", "as_of", "lead", "timezone")
ETA_FLAGS = (*MATRIX_FLAGS, "quantile", "geometry", "explain")
MOST_PARAMETERS = 50
_REPEATABLE = ("attribute", "quantile")


class Flags(NamedTuple):
    """Requests whose flags are equal can be answered together."""

    attribute: tuple[str, ...] = ()
    as_of: Any = None
    lead: float | None = None
    timezone: str | None = None
    quantile: tuple[float, ...] = ()
    geometry: bool = False
    explain: bool = False

    def scorer(self, served: Served) -> Scorer:
        given = {name: value for name, value in self._asdict().items() if value or value == 0}
        given |= {"attribute": [*served.settings.attribute, *self.attribute], "quantile": list(self.quantile)}
        given |= {"as_of": served.now()} if is_now(self.as_of) else {}
        return served.scorer(explained=given.pop("explain"), **given)


def flags_of(request: Request, known: Collection[str], served: Served) -> Flags:
    """An attribute may also be given under its own name."""
    if len(parameters := request.parameters()) > MOST_PARAMETERS:
        raise invalid(f"The request has over {MOST_PARAMETERS} parameters, the limit.")
    pairs = []
    for name, value in parameters:
        if name not in known and name not in served.model.attributes:
            raise invalid(
                f"There is no parameter {name!r}. There are: {', '.join([*known, *served.model.attributes])}."
            )
        pairs.append((name, value) if name in known else ("attribute", f"{name}={value}"))
    return _checked(tuple(pairs))


@lru_cache(256)
def _checked(pairs: tuple[tuple[str, str], ...]) -> Flags:
    given: dict[str, Any] = {name: [] for name in _REPEATABLE}
    for name, value in pairs:
        if name in _REPEATABLE:
            given[name].append(value)
        else:
            given[name] = value or "true" if name in ("geometry", "explain") else value
    if (explain := given.pop("explain", "false").lower()) not in ("true", "false", "1", "0"):
        raise invalid("The parameter explain is true or false. The parts come back in each row.")
    settings = load_settings(**given)
    if (settings.lead or 0) > MAX_HORIZON_MIN:
        raise invalid(f"The lead is over {MAX_HORIZON_MIN:,} minutes, the limit.")
    checked = {name: getattr(settings, name) for name in given}
    checked |= {name: tuple(checked[name]) for name in _REPEATABLE}
    return Flags(**checked, explain=explain in ("true", "1"))
