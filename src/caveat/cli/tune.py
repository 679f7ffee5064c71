"""`caveat tune`."""


def tune() -> None:
    raise NotImplementedError
