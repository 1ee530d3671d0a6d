"""The entry point of a registered model. MLflow runs this file when it loads one, with roadeta's code beside it."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from roadeta.registry.folder import TRAINED, read_model
from roadeta.scoring.predictor import Predictor

if TYPE_CHECKING:
    from pandas import DataFrame


class ServedModel(PythonModel):
    """Answers a pandas frame of queries as `roadeta score` does."""

    _skip_type_hint_validation = True  # the signature is explicit, so MLflow need not derive one from the hints

    def load_context(self, context: PythonModelContext) -> None:
        self.predictor = Predictor(read_model(Path(context.artifacts[TRAINED]).parents[1]))
        # Whoever loads the model chooses the live files. As a request's parameter, any caller could name any path.
        self.live = context.model_config["live"]

    def predict(self, context: PythonModelContext, model_input: "DataFrame", params: object = None) -> "DataFrame":
        etas = self.predictor.score(model_input, live=self.live)
        # Arrow's missing values reach a server's JSON as null, where NumPy's would be NaN and "NaT".
        return etas.cast({"status": pl.String}).to_pandas(use_pyarrow_extension_array=True)


set_model(ServedModel())
