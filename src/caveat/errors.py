"""The exception for mistakes that the user can put right."""


class CaveatError(ValueError):
    """Bad input. The message names the cause; the command line prints it without a traceback."""


class CaveatWarning(UserWarning):
    """A result is given, but with something that its shape cannot say."""
