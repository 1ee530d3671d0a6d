"""Shares deliveries among vans with OR-Tools, on roadeta's travel times. The first place is the depot.

pip install ortools
python examples/plan_deliveries.py demo/places.parquet --model roadeta-demo --at "2024-06-11 08:00" --vans 3
"""

import argparse

import numpy as np
import polars as pl
from ortools.constraint_solver import pywrapcp

import roadeta

DEPOT = 0
WEEK_S = 7 * 86_400


def travel_seconds(matrix: pl.DataFrame) -> tuple[list[object], np.ndarray]:
    """The places' ids, and the whole seconds between them. A matrix's rows come origin by origin, in order."""
    if (unanswered := matrix.filter(pl.col("status") != "ok")).height:
        raise SystemExit(f"Some places cannot be reached:\n{unanswered}")
    count = round(matrix.height**0.5)
    return matrix["to_id"].head(count).to_list(), matrix["mean_s"].round().cast(int).to_numpy().reshape(count, count)


def plan_rounds(seconds: np.ndarray, vans: int) -> list[list[int]]:
    """Each van's places, from the depot and back, so that the last van is home early."""
    places = pywrapcp.RoutingIndexManager(len(seconds), vans, DEPOT)
    problem = pywrapcp.RoutingModel(places)
    driving = problem.RegisterTransitMatrix(seconds.tolist())
    problem.SetArcCostEvaluatorOfAllVehicles(driving)
    problem.AddDimension(driving, 0, WEEK_S, True, "time")
    problem.GetDimensionOrDie("time").SetGlobalSpanCostCoefficient(10)
    solution = problem.SolveWithParameters(pywrapcp.DefaultRoutingSearchParameters())

    rounds = []
    for van in range(vans):
        visits = [problem.Start(van)]
        while not problem.IsEnd(visits[-1]):
            visits.append(solution.Value(problem.NextVar(visits[-1])))
        rounds.append([places.IndexToNode(visit) for visit in visits])
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("places", help="a table with id, lat and lon")
    parser.add_argument("--model", required=True)
    parser.add_argument("--at", default="now")
    parser.add_argument("--vans", type=int, default=3)
    given = parser.parse_args()

    ids, seconds = travel_seconds(roadeta.matrix(given.places, model=given.model, at=given.at))
    for van, stops in enumerate(plan_rounds(seconds, given.vans), 1):
        minutes = seconds[stops[:-1], stops[1:]].sum() / 60
        print(f"Van {van}, {minutes:.1f} minutes: {' > '.join(str(ids[stop]) for stop in stops)}")


if __name__ == "__main__":
    main()
