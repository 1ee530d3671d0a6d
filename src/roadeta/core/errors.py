"""The errors that roadeta raises on purpose."""


class RoadetaError(Exception):
    """A failure with a message meant for the user. The command line exits with 1."""


class InputError(RoadetaError, ValueError):
    """The input or settings are wrong. The message names the cause and the fix. The command line exits with 2."""
