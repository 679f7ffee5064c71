"""Says in the user's terms where rows lie that are outside the training data."""

import numpy as np
from torch import Tensor

from caveat.domain.applicability import ApplicabilityDomain, Position
from caveat.domain.failures import FailureRegion
from caveat.domain.points import point_owners
from caveat.domain.support import BELOW, HOLE, Support
from caveat.encoding.inputs import InputEncoder
from caveat.io.frames import listing


def explain_outside(
    rows: np.ndarray,
    numbers: Tensor,
    points: Tensor,
    position: Position,
    inputs: InputEncoder,
    domain: ApplicabilityDomain,
) -> np.ndarray:
    """A phrase for each of the `rows`. `numbers` are the inputs in the user's units."""
    share = position.gaps.share.numpy()[rows]
    in_gap, phrases = share.any(axis=1), np.full(len(rows), "", object)
    if in_gap.any():
        cells = rows[in_gap], share[in_gap].argmax(axis=1)
        values, slots = numbers.numpy()[cells], position.gaps.slot.numpy()[cells]
        found = np.empty(len(slots), object)
        for slot in set(slots.tolist()):
            found[slots == slot] = _in_gap(values[slots == slot], slot, inputs, domain.support)
        phrases[in_gap] = found
    # A broken relation says more than a hole, as between the levels of a scan; an edge is plainer still.
    past_edge = ((share > 0) & (position.gaps.side.numpy()[rows] != HOLE)).any(axis=1)
    if len(within := np.flatnonzero(~past_edge)) and domain.relations:
        violations = domain.all_relations.violations(points[rows[within]]).numpy().T
        worst, broken = violations.argmax(axis=0), violations.max(axis=0) > 1
        for index in np.unique(worst[broken]):
            phrases[within[broken & (worst == index)]] = (
                f"{domain.relations[index].in_words(inputs)} in training"
            )
    if len(remote := rows[phrases == ""]):
        times = np.maximum(
            position.distance.numpy()[remote] / max(domain.anchors.radius, 1e-12),
            np.sqrt(position.leverage.numpy()[remote].clip(min=0) / domain.leverage.limit),
        )
        phrases[phrases == ""] = _remote(domain.anchors.offsets(points[remote]).numpy(), times, inputs)
    return phrases


def describe_design(domain: ApplicabilityDomain, inputs: InputEncoder) -> list[str]:
    """What the training inputs cannot show."""
    names, found = inputs.columns.numbers, []
    crossed = {names[j]: None for each in domain.relations if each.kind == "cross" for j in each.columns}
    if len(crossed) > 2:
        found.append(
            f"{listing(list(crossed))} were varied apart, so the design shows few or no interactions"
        )
    for each in domain.relations:
        if each.kind != "cross" or len(crossed) == 2:
            lack = "no interaction" if each.kind == "cross" else "nothing of their separate effects"
            found.append(f"{each.in_words(inputs)}, so the design shows {lack}")
    stretches = map(domain.support.stretches, range(len(names)))
    paired = [
        name for name, ends in zip(names, stretches, strict=True) if len(ends) == len(np.unique(ends)) == 2
    ]
    if paired:
        found.append(f"{listing(paired)} took only two values, so the design shows no curvature")
    return found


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


def _in_gap(values: np.ndarray, slot: int, inputs: InputEncoder, support: Support) -> list[str]:
    column, side, edges = support.describe(slot)
    name, (low, high) = inputs.columns.numbers[column], inputs.decode_number(column, edges).tolist()
    if side == HOLE:
        gap = f"lies in a gap in the training data, from {low:.6g} to {high:.6g}"
        if len(np.unique(support.ends[column])) == 2:
            gap = f"lies between its only two values in training, {low:.6g} and {high:.6g}"
        return [f"{name} = {value:.6g} {gap}" for value in values.tolist()]
    where, edge = ("below", low) if side == BELOW else ("above", high)
    where = f"{where} the training range, {low:.6g} to {high:.6g}"
    return [f"{name} = {value:.6g} is {abs(value - edge):.3g} {where}" for value in values.tolist()]


def describe_failures(region: FailureRegion, points: Tensor, inputs: InputEncoder, targets: list[str]) -> str:
    """By the extent of the runs at `points` that lie in it, in the one or two inputs that matter most."""
    values, within = points.numpy(), region.holds(points).numpy()
    owners, names, places = point_owners(inputs), inputs.columns.varying, []
    inside = values[within] if within.any() else values
    for coordinate in leading_coordinates(region):
        owner = owners[coordinate]
        if owner < len(inputs.columns.numbers):
            low, high = inputs.decode_number(owner, np.quantile(inside[:, coordinate], [0, 1]))
            places.append(f"{names[owner]} from {low:.3g} to {high:.3g}")
        else:
            hot = inside[:, owners == owner]
            places.append(_name_categories(hot, names[owner], inputs.columns.categories[names[owner]]))
    lacking = listing([targets[target] for target in region.targets], 3)
    return f"runs often gave no exact {lacking} in a region with {' and '.join(dict.fromkeys(places))}"


def _name_categories(one_hot: np.ndarray, name: str, labels: list[str]) -> str:
    """The commonest first. A category whose runs all failed has no column, and so no label."""
    counts, phrases = one_hot.sum(axis=0), []
    if seen := [labels[code] for code in np.argsort(-counts, kind="stable") if counts[code]]:
        phrases.append(f"{name} = {listing(seen, 3)}")
    if not one_hot.any(axis=1).all():
        phrases.append(f"a category of {name} that never gave a result")
    return " or ".join(phrases)


def leading_coordinates(region: FailureRegion) -> list[int]:
    first, *others = np.argsort(-region.weights)[:2].tolist()
    return [first, *(other for other in others if region.weights[other] > region.weights[first] / 3)]
