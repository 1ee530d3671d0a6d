"""Supersegments, and the history and live features that describe them."""
