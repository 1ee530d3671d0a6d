"""What every other package shares: settings, errors, paths, observations and metrics."""
