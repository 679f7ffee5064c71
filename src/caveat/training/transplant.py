"""Starts a network from the weights of a smaller one."""

from torch import Tensor


def transplant(old: list[Tensor], fresh: list[Tensor]) -> bool:
    """Writes the `old` layers into the `fresh` ones, if they fit. Units that are new begin unheard."""
    pairs = list(zip(old, fresh, strict=False))
    if len(old) != len(fresh) or any(
        len(layer) != len(room) or layer.shape[1] > room.shape[1] or layer.shape[2] > room.shape[2]
        for layer, room in pairs
    ):
        return False
    for layer, room in pairs:
        kept = room[..., : layer.shape[2]].zero_()
        kept[:, : layer.shape[1] - 1], kept[:, -1] = layer[:, :-1], layer[:, -1]
    return True
