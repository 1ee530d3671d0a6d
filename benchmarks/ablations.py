"""Mean absolute error on the test queries, with one thing changed from the defaults. One seed each.

`accuracy` shows how far seeds alone move these. `hidden_roads` tests message passing on roads that were never driven.
"""

from pathlib import Path

from benchmarks.harness import Row
from benchmarks.variants import Variant

LAYERS = ("message_passing", "gcn", "attention", "none")


def run(data: Path) -> list[Row]:
    rows = [_row(f"`porto`, `{layer}`", _with_layer("porto", layer), "history", data) for layer in LAYERS]
    for case in ("aarhus", "sf"):
        rows.append(_row(f"`{case}`, with live data", Variant(case), "live", data))
        rows.append(_row(f"`{case}`, no live data", Variant(case), "history", data))
    single = Variant("porto", "no-supersegments", ("gnn.supersegment_segments=1",))
    rows.insert(len(LAYERS), _row("`porto`, no supersegments", single, "history", data))
    return rows


def _with_layer(case: str, layer: str) -> Variant:
    return Variant(case) if layer == LAYERS[0] else Variant(case, layer, (f"gnn.layer={layer}",))


def _row(label: str, variant: Variant, told: str, data: Path) -> Row:
    return Row(label, f"{variant.figures(data)[told]['mae']:.2f} s")
