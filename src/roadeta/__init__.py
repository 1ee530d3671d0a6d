"""Travel times learned from a fleet's own data."""
