"""Baselines, error figures by slice, and the promotion gate."""
