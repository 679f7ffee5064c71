"""`caveat export`."""


def export() -> None:
    raise NotImplementedError
