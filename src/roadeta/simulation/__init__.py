"""A town and a fleet whose true travel times are known."""
