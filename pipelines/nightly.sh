#!/bin/sh
# One night: retrain, then score a batch with whichever version is then the champion. Arguments go to both commands.
# Scoring runs even if retraining fails, since a failed night leaves the champion in place.
set -u

roadeta retrain --config "$ROADETA_CONFIG" "$@"
retrained=$?
roadeta score "$ROADETA_QUERIES" --model "$ROADETA_MODEL" --out "$ROADETA_ETAS" "$@" || exit
exit "$retrained"
