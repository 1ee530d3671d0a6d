"""The checks on data that every command shares."""
