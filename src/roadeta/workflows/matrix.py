"""`roadeta matrix`: places in, the mean time and the distance of each pair out."""

from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.tables.write import check_out
from roadeta.workflows.score import load_predictor


def matrix(settings: Settings, progress: Progress = silent) -> Outcome:
    check_out(settings.out)
    return load_predictor(settings, progress).run_matrix(settings, progress)
