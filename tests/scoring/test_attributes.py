import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.scoring.attributes import common_attributes


def test_a_flag_fills_in_for_a_missing_column_or_cell_only(predictor, queries):
    def eta_s(value, **flags):
        query = queries.head(1).with_columns(vehicle_type=pl.lit(value, pl.String))
        return predictor.score(query.drop("vehicle_type") if value == "absent" else query, **flags)["eta_s"][0]

    truck = "vehicle_type=truck"
    assert eta_s("absent", attribute=truck) == eta_s(None, attribute=truck) == eta_s("truck")
    assert eta_s("car", attribute=truck) == eta_s("car") < eta_s("truck")


def test_new_and_missing_values_get_the_pooled_estimate_and_a_note(predictor, queries):
    rows = pl.concat([queries.head(1)] * 3).with_columns(vehicle_type=pl.Series(["car", "bike", None]))
    etas = predictor.score(rows)
    assert etas["eta_s"][1] == pytest.approx(etas["eta_s"][2], abs=0.01)
    assert etas["notes"].to_list() == [
        None,
        "vehicle_type=bike was not seen in training: pooled estimate",
        "no vehicle_type: pooled estimate",
    ]


@pytest.mark.parametrize(
    ("attribute", "message"),
    [([], "--attribute vehicle_type=VALUE"), ("colour=red", "It has: vehicle_type"), ("vehicle_type=", "no value")],
)
def test_queries_without_a_value_are_refused(predictor, queries, attribute, message):
    with pytest.raises(InputError, match=message):
        predictor.score(queries.drop("vehicle_type"), attribute=attribute)


def test_the_default_for_a_whole_table_is_the_commonest_value_and_is_named(trained):
    codes, (note,) = common_attributes(trained, Settings())
    assert codes.tolist() == common_attributes(trained, Settings(attribute="vehicle_type=car"))[0].tolist()
    assert "vehicle_type=car, the commonest" in note


def test_a_value_in_another_letter_case_is_the_same_value(predictor, queries):
    shouted = queries.with_columns(pl.col("vehicle_type").str.to_uppercase())
    assert predictor.score(shouted).equals(predictor.score(queries))
