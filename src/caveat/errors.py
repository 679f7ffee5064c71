"""The exception for mistakes that the user can put right."""


class CaveatError(ValueError):
    """Bad input. The message names the cause; the command line prints it without a traceback."""
