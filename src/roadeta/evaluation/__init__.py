"""Baselines, error figures by slice, and the report."""
