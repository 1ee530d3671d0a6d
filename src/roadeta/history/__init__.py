"""The usual times, from a cross-fitted hierarchical Poisson regression."""
