"""Checks on days of data."""
