"""`roadeta serve`: a `Predictor` behind HTTP, with live data that streams in."""
