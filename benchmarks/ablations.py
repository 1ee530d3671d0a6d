"""Mean absolute error on the test queries, with one thing changed from the defaults. One seed each.

`accuracy` shows how far seeds alone move these. `hidden_roads` compares the layers on roads that were never driven.
"""

from pathlib import Path

from benchmarks.harness import Row
from benchmarks.variants import Variant

LAYERS = ("message_passing", "gcn", "attention", "none")


def run(data: Path) -> list[Row]:
    rows = []
    for case, told in (("aarhus", "live"), ("porto", "history")):
        rows += [_row(f"`{case}`, `{layer}`", _with_layer(case, layer), told, data) for layer in LAYERS]
    rows += [_row(f"`sf`, `{layer}`", _with_layer("sf", layer), "live", data) for layer in ("message_passing", "none")]
    rows += [_row(f"`{case}`, no live data", Variant(case), "history", data) for case in ("aarhus", "sf")]
    single = Variant("porto", "no-supersegments", ("gnn.supersegment_segments=1",))
    return [*rows, _row("`porto`, no supersegments", single, "history", data)]


def _with_layer(case: str, layer: str) -> Variant:
    return Variant(case) if layer == LAYERS[0] else Variant(case, layer, (f"gnn.layer={layer}",))


def _row(label: str, variant: Variant, told: str, data: Path) -> Row:
    return Row(label, f"{variant.figures(data)[told]['mae']:.2f} s")
