"""Live traffic: the graph that it is forecast on, and the series of what was observed there."""
