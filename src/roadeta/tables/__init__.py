"""Users' files in, checked Polars frames out, and atomic writes."""
