"""`caveat compare`."""


def compare() -> None:
    raise NotImplementedError
