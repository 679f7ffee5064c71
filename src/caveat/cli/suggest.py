"""`caveat suggest`."""


def suggest() -> None:
    raise NotImplementedError
