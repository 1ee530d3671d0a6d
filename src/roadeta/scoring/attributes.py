"""The attribute values that a question is asked with: from its row, from `--attribute`, or by default."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.tables.cells import attribute_value


def given_values(model: TrainedModel, settings: Settings) -> dict[str, str]:
    """The `COLUMN=VALUE` pairs. A bare name, as in a config that also serves training, gives no value."""
    values = {}
    for pair in settings.attribute:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if name not in model.attributes:
            known = ", ".join(model.attributes) or "none"
            raise InputError(f"The model was not trained with the attribute {name!r}. It has: {known}.")
        if equals:
            if (value := attribute_value(text)) is None:
                raise InputError(f"--attribute {pair} has no value. Write {name}=VALUE.")
            values[name] = value
    return values


def row_attributes(model: TrainedModel, frame: pl.DataFrame, given: dict[str, str]) -> tuple[Array, list[pl.Series]]:
    """Each row's codes, and columns of notes for the rows that get the pooled estimate."""
    for name, seen in model.attributes.items():
        column = attribute_column(name)
        if name in given:
            frame = frame.with_columns(
                pl.col(column).fill_null(given[name]) if column in frame else pl.lit(given[name]).alias(column)
            )
        elif column not in frame:
            raise InputError(
                f"The model needs each query's {name}. Add that column, or give --attribute {name}=VALUE. "
                f"Training saw: {', '.join(seen[:10]) or 'no value'}{', ...' if len(seen) > 10 else ''}."
            )
    codes = model.encode_attributes(frame)
    notes = []
    for name, pooled in zip(model.attributes, codes.T == 0, strict=True):
        if pooled.any():
            value = pl.col(attribute_column(name))
            cause = (f"{name}=" + value + " was not seen in training").fill_null(f"no {name}")
            notes.append(frame.select(pl.when(pl.Series(pooled)).then(cause + ": pooled estimate")).to_series())
    return codes, notes


def common_codes(model: TrainedModel, given: dict[str, str]) -> Array:
    """int32 [attributes]: of the given values, and otherwise of the commonest."""
    values = model.default_attributes | given
    return np.array([model.codes.code(name, values[name]) for name in model.attributes], np.int32)


def common_attributes(model: TrainedModel, settings: Settings) -> tuple[Array, list[str]]:
    """One set of codes for a whole matrix or forecast, and sentences that say what they stand for."""
    given = given_values(model, settings)
    values, codes = model.default_attributes | given, common_codes(model, given)
    notes = []
    for name, code in zip(model.attributes, codes, strict=True):
        if name in given and not code:
            notes.append(f"{name}={given[name]} was not seen in training, so this is the pooled estimate.")
        elif name in given:
            notes.append(f"For {name}={given[name]}.")
        else:
            choice = f"{name}={values[name]}, the commonest in the trip logs" if code else f"every {name}, pooled"
            notes.append(f"For {choice}. Choose another with --attribute {name}=VALUE.")
    return codes, notes
