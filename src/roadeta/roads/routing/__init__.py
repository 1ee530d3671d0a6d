"""Turn-aware route planning with customisable contraction hierarchies."""
