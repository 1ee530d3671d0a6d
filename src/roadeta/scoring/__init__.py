"""The Predictor: ETAs, matrices and forecasts from a trained model."""
