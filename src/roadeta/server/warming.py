"""Does what is slow the first time, so that no caller waits for it."""

import numpy as np

from roadeta.core.observations import ENDS
from roadeta.scoring import typed
from roadeta.server import osrm
from roadeta.server.endpoints.eta import Ask
from roadeta.server.flags import Flags
from roadeta.server.served import Served


def warm(served: Served) -> None:
    """Match the live data, make the planners, and ask each kind of question once."""
    served.live.warm(served.now())
    typed.warm(served.model)
    osrm.warm(served)
    roads = np.argsort(served.model.coverage)[[-1, len(served.model.coverage) * 3 // 4]]
    ends = np.column_stack(served.model.network.locate(roads, np.full(2, 0.5))).ravel().tolist()
    query = dict(zip(ENDS, ends, strict=True)) | served.attributes
    Ask(Flags(geometry=True, explain=True), tuple(query), None)(served, [[query]])
