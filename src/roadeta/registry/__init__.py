"""Runs and registered models in MLflow. No other package imports it."""

import logging
import os

# MLflow reads some of these when it is imported, so they are set before any module here can import it.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or it copies the working folder's pyproject.toml and uv.lock into a model
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # its own defaults take minutes to report a server that is down
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}.items():
    os.environ.setdefault(_name, _value)
# It logs a traceback beside each failure of a database that it raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
