"""Measures roadeta beside its peers, and writes the tables of docs/benchmarks.md."""
