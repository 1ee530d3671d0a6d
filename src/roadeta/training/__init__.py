"""Splits, batches, the training loop and calibration."""
