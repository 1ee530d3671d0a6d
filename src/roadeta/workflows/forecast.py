"""`roadeta forecast`: the time and speed of every road."""

from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.workflows.score import load_predictor


def forecast(settings: Settings, progress: Progress = silent) -> Outcome:
    predictor = load_predictor(settings, progress)
    progress("Forecasting", 0, 0)
    return predictor.run_forecast(settings)
