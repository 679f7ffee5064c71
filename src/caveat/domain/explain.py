"""Says in the user's terms where rows lie that are outside the training data."""

import numpy as np
from torch import Tensor

from caveat._util.position import BELOW, HOLE, Position
from caveat.domain.points import point_owners
from caveat.domain.region import Region
from caveat.encoding.inputs import InputEncoder


def explain_outside(
    rows: np.ndarray,
    numbers: Tensor,
    points: Tensor,
    position: Position,
    inputs: InputEncoder,
    region: Region,
) -> np.ndarray:
    """A phrase for each of the `rows`. `numbers` are the inputs in the user's units."""
    share = position.gaps.share.numpy()[rows]
    in_gap, phrases = share.any(axis=1), np.empty(len(rows), object)
    if len(remote := rows[~in_gap]):
        times = 1 + position.remoteness.numpy()[remote] / max(region.radius, 1e-12)
        phrases[~in_gap] = _remote(region.offsets(points[remote]).numpy(), times, inputs)
    if in_gap.any():
        cells = rows[in_gap], share[in_gap].argmax(axis=1)
        values, slots = numbers.numpy()[cells], position.gaps.slot.numpy()[cells]
        found = np.empty(len(slots), object)
        for slot in set(slots.tolist()):
            found[slots == slot] = _in_gap(values[slots == slot], slot, inputs, region)
        phrases[in_gap] = found
    return phrases


def _remote(offsets: np.ndarray, times: np.ndarray, inputs: InputEncoder) -> list[str]:
    names = inputs.columns.varying
    by_input = np.add.reduceat(offsets**2, np.searchsorted(point_owners(inputs), range(len(names))), axis=1)
    subjects = (
        f"combination of {names[first]} and {names[others[0]]}" if others else f"value of {names[first]}"
        for first, *others in np.argsort(-by_input, axis=1)[:, :2].tolist()
    )
    return [
        f"this {subject} is {ratio:.2g} times as far from the training data as held-out rows get"
        for subject, ratio in zip(subjects, times.tolist(), strict=True)
    ]


def _in_gap(values: np.ndarray, slot: int, inputs: InputEncoder, region: Region) -> list[str]:
    column, side, edges = region.support.describe(slot)
    name, (low, high) = inputs.columns.numbers[column], inputs.decode_number(column, edges).tolist()
    if side == HOLE:
        gap = f"lies in a gap in the training data, from {low:.6g} to {high:.6g}"
        return [f"{name} = {value:.6g} {gap}" for value in values.tolist()]
    where, edge = ("below", low) if side == BELOW else ("above", high)
    where = f"{where} the training range, {low:.6g} to {high:.6g}"
    return [f"{name} = {value:.6g} is {abs(value - edge):.3g} {where}" for value in values.tolist()]
