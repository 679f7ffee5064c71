"""From settings to a surface: the network, the scaling law, the emittance, the bars and the verdicts."""

import numpy as np
import pandas as pd
import torch

from caveat.aperture.surrogate.data import TUNES
from caveat.aperture.surrogate.emittance import emittance_factor
from caveat.aperture.surrogate.hazard import ANY_SEED, CELLS
from caveat.aperture.surrogate.state import MEAN, RAYS, ROUGH, SMALLEST, State, moments, rough_angles
from caveat.aperture.surrogate.surface import Band, Surface
from caveat.aperture.surrogate.survival import Moments
from caveat.estimate import EXTRAPOLATED, TRUSTED, UNRELIABLE, Estimate
from caveat.model import Finding, put_in_words

BETWEEN_BINS = 0.25
"""The error midway between two turn bins, as a share of the fall from one to the other."""
WIDE_GAP = 6.0
"""A ratio of turns, above the largest in the default bins."""
ENOUGH_SEEDS = 5
STOP_BAND = 0.003
"""So near an integer or half-integer tune, the aperture can fall more sharply than a scan resolves."""


def predict_surface(
    state: State,
    settings: pd.DataFrame,
    domain: list[Estimate],
    turns: np.ndarray,
    emittances: np.ndarray,
    rough: bool,
) -> Surface:
    """`domain` is a domain model's estimate for each of `turns`, and `emittances` is (configurations, 2)."""
    encoding, last = state.encoding, state.turns[-1]
    angles = rough_angles(state.angles) if rough else state.angles
    factors = emittance_factor(angles, state.emittance, emittances[:, :1], emittances[:, 1:])
    least = factors.min(axis=1, keepdims=True)
    stretch = None if np.allclose(factors, least) else factors / least

    law = state.law if (turns > last).any() else None
    within = np.minimum(turns, last)
    bins = np.searchsorted(state.turns, within)
    after, before = state.turns[bins], state.turns[np.searchsorted(state.turns, within, side="right") - 1]
    asked = np.unique([*within, *before, *after, *(law.turns if law else [])])
    x = encoding.configurations(settings).nan_to_num()
    found = moments(state.network, x, angles, asked.tolist(), None if rough else state.independence, stretch)
    ratios = np.ones((len(settings), len(turns)))
    if law:
        ratios = law.ratios(found[MEAN].centre.numpy()[:, np.isin(asked, law.turns)], np.maximum(turns, last))

    # Between bins the later one's calibration holds, and nothing showed how the aperture falls.
    columns, starts, ends = (np.searchsorted(asked, each) for each in (within, before, after))
    place = np.log(within / before) / np.maximum(np.log(after / before), 1e-12)
    between = BETWEEN_BINS * 4 * place * (1 - place)
    any_seed = encoding.seed_indices(settings) == ANY_SEED
    # The network's extrapolation is not rehearsed, so outside the data the domain model's bar is added.
    outside = np.column_stack([np.where(each.trust == TRUSTED, 0.0, each.scale[:, 0]) for each in domain])
    blank = np.isnan(domain[0].centre[:, 0])

    def band(name: str, units: np.ndarray) -> Band:
        """`units` take the network's radius to σ at the wanted emittance."""
        bars = state.bars[ROUGH if rough else name]
        own = Moments(*(each[..., columns] for each in found[name]))
        squared, noise = bars.squared_scale(own, bins)

        def by_ray(values: np.ndarray) -> np.ndarray:
            return values[:, None] if name == RAYS else values

        centre = own.centre.double().numpy()
        squared = squared + by_ray(np.outer(any_seed, bars.any_seed[bins]) + (outside / encoding.radius) ** 2)
        squared += (between * (found[name].centre[..., starts] - found[name].centre[..., ends]).numpy()) ** 2
        squared += (centre * by_ray(1 - ratios) * (law.doubt if law else 0)) ** 2
        centre, scale = centre * by_ray(ratios) * units, np.sqrt(squared) * units
        if name == MEAN and stretch is not None:
            scale *= stretch.mean(axis=1, keepdims=True)
        centre[blank] = scale[blank] = np.nan
        calibration, copies = bars.at(bins), len(angles) if name == RAYS else 1
        estimate = Estimate(
            targets=[f"{name} at {each} turns" for each in turns],
            centre=centre.reshape(-1, len(turns)),
            scale=scale.reshape(-1, len(turns)),
            noise_share=(noise / squared).reshape(-1, len(turns)),
            dof=calibration.dof,
            log=np.zeros(len(turns), bool),
            group_count=calibration.group_count,
            trust=trust[:, turns.argmax()].repeat(copies),
            trust_reason=reasons[:, turns.argmax()].repeat(copies),
            index=pd.RangeIndex(len(settings) * copies),
            flat=False,
        )
        return Band(estimate, centre.shape)

    largest = found[MEAN].centre if rough else found[RAYS].centre.amax(dim=1)
    trust, reasons = _verdicts(
        state, settings, domain, turns, after / before, largest[:, columns].numpy() * encoding.radius
    )
    return Surface(
        settings,
        state.angles,
        turns,
        mean=band(MEAN, least * encoding.radius),
        smallest=None if rough else band(SMALLEST, least * encoding.radius),
        rays=None if rough else band(RAYS, factors[..., None] * encoding.radius),
        trust=trust,
        trust_reason=reasons,
    )


def _verdicts(
    state: State,
    settings: pd.DataFrame,
    domain: list[Estimate],
    turns: np.ndarray,
    gaps: np.ndarray,
    largest: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each configuration and turn count, the first of its worst verdicts."""
    shape = len(settings), len(turns)
    trust, reasons = (
        np.column_stack([getattr(each, name) for each in domain]).ravel()
        for name in ("trust", "trust_reason")
    )
    findings = [
        Finding(torch.from_numpy(trust == verdict), verdict, reasons.take)
        for verdict in (UNRELIABLE, EXTRAPOLATED)
    ]

    def flag(cells: np.ndarray, verdict: str, reason: str) -> None:
        findings.append(
            Finding(torch.tensor(np.broadcast_to(cells, shape).ravel()), verdict, lambda _: reason)
        )

    last, reach = state.turns[-1], state.law.reach if state.law else 1.0
    beyond = f"the scaling law leads beyond the {last:,} turns that were learned"
    flag(turns > 1.001 * reach * last, UNRELIABLE, f"{beyond}, further than the fit rehearsed")
    if state.edge is not None:
        at_edge = largest >= state.edge - state.encoding.radius / CELLS / 2
        flag(at_edge, UNRELIABLE, f"the aperture reaches the scan's largest radius, {state.edge:g} σ")
    for name in state.ranges.keys() & set(TUNES):
        tune = settings[name].to_numpy(float)[:, None]
        near = np.abs(tune - np.round(2 * tune) / 2) < STOP_BAND
        flag(near, UNRELIABLE, f"a tune is within {STOP_BAND} of an integer or half-integer stop band")
    flag(turns > last, EXTRAPOLATED, beyond)
    flag(gaps > WIDE_GAP, EXTRAPOLATED, "the scan has no turn bin near this count")
    unknown = (state.encoding.seed_indices(settings) == ANY_SEED)[:, None]
    if "seed" in settings:
        unseen = settings[["seed"]].notna().to_numpy() & unknown
        flag(unseen, EXTRAPOLATED, "this seed was not tracked for this beam, so the bars are for any seed")
    if 1 < (seeds := len({seed for _, seed in state.encoding.seeds})) < ENOUGH_SEEDS:
        flag(unknown, EXTRAPOLATED, f"the bars for any seed rest on only {seeds}")
    verdicts, words = put_in_words(findings)
    return verdicts.reshape(shape), words.reshape(shape)
