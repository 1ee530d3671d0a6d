"""`roadeta score`: queries in, ETAs out."""

from roadeta.cluster.compute import computing
from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.registry.models import load_model
from roadeta.scoring.predictor import Predictor, check_score


def score(settings: Settings, progress: Progress = silent, *, keep_frame: bool = True) -> Outcome:
    """Without `keep_frame`, the ETAs only go to `settings.out`, and memory does not grow with the queries."""
    check_score(settings)
    with computing(settings) as compute:
        predictor = load_predictor(settings, progress)
        return compute.noted(predictor.run_score(settings, progress, keep_frame=keep_frame, run=compute.run))


def load_predictor(settings: Settings, progress: Progress) -> Predictor:
    if settings.model is None:
        raise InputError("Say which model to use: give --model, with a registered name or an exported folder.")
    progress("Loading the model", 0, 0)
    return Predictor(load_model(settings.model))
