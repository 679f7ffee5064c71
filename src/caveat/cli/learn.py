"""`caveat learn`."""


def learn() -> None:
    raise NotImplementedError
