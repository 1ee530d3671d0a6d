"""Maps as segments and turns, with snapping and routing."""
