"""What a driver is told at a junction, if anything."""

from typing import NamedTuple

# Degrees turned. People call a fork's branches, and a bend under about half a right angle, "ahead".
STRAIGHT, AHEAD, SLIGHT, SHARP, BACK = 15, 40, 60, 135, 175
CLEARLY = 20  # one road is plainly straighter than another by this much

FAST = ("motorway", "trunk")
RAMPS = ("motorway_link", "trunk_link")


class Road(NamedTuple):
    name: str
    kind: str  # of `ROAD_CLASSES`
    roundabout: bool
    angle: int  # of the turn onto it, right positive
    enterable: bool = True


def manoeuvre(before: Road, after: Road, others: list[Road]) -> tuple[str, str] | None:
    """OSRM's `type` and `modifier`. `others` are the junction's other roads."""
    turn, side = direction(after.angle), "slight right" if after.angle >= 0 else "slight left"
    if (before.kind == "ferry") != (after.kind == "ferry"):
        return "notification", turn
    if before.roundabout or after.roundabout:
        kind = "roundabout" if after.roundabout else "exit roundabout"
        return None if before.roundabout == after.roundabout else (kind, turn)
    if turn == "uturn":
        return "continue", turn
    if before.kind in RAMPS and after.kind in FAST and abs(after.angle) < SLIGHT:
        # A ramp from the right heads leftwards, and then bends right to line up.
        return "merge", "slight left" if after.angle >= 0 else "slight right"

    # Nobody on a street takes a driveway for the way on.
    choices = [road for road in others if road.enterable and (road.kind != "service" or after.kind == "service")]
    rival = min(choices, key=lambda road: abs(road.angle), default=None)
    if rival and abs(rival.angle) < AHEAD:
        side = "slight right" if after.angle > rival.angle else "slight left"
    if after.kind in RAMPS and before.kind not in RAMPS:
        return "off ramp" if before.kind in FAST else "on ramp", side if abs(after.angle) < AHEAD else turn
    if _is_obvious(before, after, rival) and (abs(after.angle) < SLIGHT or not _is_crossing(others)):
        return ("new name", turn) if after.name and after.name != before.name else None
    if rival and max(abs(after.angle), abs(rival.angle)) < AHEAD:
        return "fork", side
    if after.name and after.name == before.name:
        return "continue", turn
    is_tee = len(others) == 1 and others[0].angle * after.angle < 0 and abs(others[0].angle) > SLIGHT
    return "end of road" if is_tee and abs(after.angle) > SLIGHT else "turn", turn


def direction(angle: int) -> str:
    size, side = abs(angle), "right" if angle > 0 else "left"
    if size < STRAIGHT or size > BACK:
        return "straight" if size < STRAIGHT else "uturn"
    return f"slight {side}" if size < SLIGHT else side if size < SHARP else f"sharp {side}"


def _is_obvious(before: Road, after: Road, rival: Road | None) -> bool:
    """A driver who is told nothing would go this way."""
    if rival is None:
        return True
    if abs(after.angle) >= AHEAD:
        return False
    keeps, rival_keeps = (_sameness(before, road) for road in (after, rival))
    if abs(rival.angle) < AHEAD and keeps != rival_keeps:
        return keeps > rival_keeps
    return abs(rival.angle) - abs(after.angle) >= CLEARLY


def _sameness(before: Road, road: Road) -> int:
    return (bool(road.name) and road.name == before.name) + (road.kind == before.kind)


def _is_crossing(others: list[Road]) -> bool:
    return any(road.kind != "service" for road in others)
