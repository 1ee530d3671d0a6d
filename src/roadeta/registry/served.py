"""The entry point of a registered model. MLflow runs this file when it loads one, with roadeta's code beside it."""

from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from roadeta.registry.folder import TRAINED, read_model
from roadeta.registry.signature import CONFIGURABLE, PER_REQUEST, allowed
from roadeta.scoring.predictor import Predictor


class ServedModel(PythonModel):
    """Answers a pandas frame of queries as `roadeta score` does."""

    def load_context(self, context: PythonModelContext) -> None:
        self.predictor = Predictor(read_model(Path(context.artifacts[TRAINED]).parents[1]))
        self.settings = allowed(context.model_config, CONFIGURABLE, "model_config")

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        etas = self.predictor.score(model_input, **self.settings | allowed(params, PER_REQUEST, "params"))
        # Arrow's missing values reach a server's JSON as null, where NumPy's would be NaN and "NaT".
        return etas.cast({"status": pl.String}).to_pandas(use_pyarrow_extension_array=True)


set_model(ServedModel())
