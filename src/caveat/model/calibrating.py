"""Calibrates a fit on its held-out rows, with what is known of the targets: their noise and their limits."""

from typing import NamedTuple

import numpy as np
import torch

from caveat._util.logarithm import in_logs
from caveat.model.preparation import Prepared
from caveat.options import Options
from caveat.uncertainty.calibration import Calibration, HeldOut
from caveat.uncertainty.known_noise import as_squared_scale, split_variance
from caveat.uncertainty.limits import Limits, fit_odds, fit_pull

MIN_INSIDE = 6
"""Held-out groups between the limits. With fewer, the rows on a limit must help to set the bars."""


class Calibrated(NamedTuple):
    calibration: Calibration
    limits: Limits | None
    scales: np.ndarray
    """Of the held-out rows, with their known noise."""
    piled: np.ndarray
    """(all rows, targets): the values on a limit. Easy to predict, they would narrow the others' bars."""


def calibrate(
    table: Prepared, held_out: HeldOut, blend: np.ndarray, options: Options, rng: np.random.Generator
) -> Calibrated:
    rows, piled = table.task.folds.rows, _piled(table, held_out)
    known = table.known_variance(rows)
    rest, shares = _noise_free(held_out._replace(error=np.where(piled[rows], np.nan, held_out.error)), known)
    calibration, scales = Calibration.fit(rest, blend, table.targets.resolution, rng)
    if not options.calibrate:
        calibration = calibration.raw(blend, noise=options.method == "ensemble")
    if known is not None:
        calibration = _rescaled(calibration, noise=shares, kinds=len(blend))
    own = calibration.squared_scale(held_out.prediction, torch.from_numpy(held_out.covariates)).sqrt().numpy()
    scales = np.where(piled[rows], own, scales) if options.calibrate else own
    if known is not None:
        scales = np.sqrt(scales**2 + as_squared_scale(known, calibration.dof))
    if not np.isfinite(table.ranges.ends).any():
        return Calibrated(calibration, None, scales, piled)

    limits = Limits.plain(table.ranges.ends)
    if options.calibrate:
        limits, factors = _fit_limits(
            table, held_out, np.where(np.isnan(scales), own, scales), piled, calibration
        )
        # An interval's promise is for all rows, and so rests on all.
        counts = [_count_groups(table, held_out, ~np.isnan(error)) for error in held_out.error.T]
        update = {
            "coefficients": calibration.coefficients * factors[:, None] ** 2,
            "group_count": np.array(counts),
        }
        calibration, scales = calibration.model_copy(update=update), scales * factors
    return Calibrated(calibration, limits, scales, piled)


def _count_groups(table: Prepared, held_out: HeldOut, among: np.ndarray) -> int:
    return len(np.unique(held_out.groups[among & table.representative[table.task.folds.rows]]))


def _piled(table: Prepared, held_out: HeldOut) -> np.ndarray:
    piled = (table.y == table.ranges.ends[:, None]).any(axis=0)
    for target in np.flatnonzero(piled.any(axis=0)):
        inside = ~piled[table.task.folds.rows, target] & ~np.isnan(held_out.error[:, target])
        piled[:, target] &= _count_groups(table, held_out, inside) >= MIN_INSIDE
    return piled


def _noise_free(held_out: HeldOut, known: np.ndarray | None) -> tuple[HeldOut, np.ndarray]:
    """Errors of the size that they would have without their `known` variance.

    Also gives, for each target, the share of the members' noise that is left.
    """
    shares, predicted, error = np.ones(held_out.error.shape[1]), held_out.prediction, held_out.error.copy()
    if known is None:
        return held_out, shares
    doubt, noise = (predicted.within + predicted.between).numpy(), predicted.noise.numpy()
    for target in np.flatnonzero(known.any(axis=0)):
        cells = ~np.isnan(error[:, target]), target
        exact = cells[0] & ~held_out.censored[:, target], target
        factor, shares[target] = split_variance(error[exact], known[exact], doubt[exact], noise[exact])
        variance = factor * doubt[cells] + shares[target] * noise[cells] + 1e-30
        error[cells] *= np.sqrt(variance / (variance + known[cells]))
    left = torch.from_numpy(shares)
    predicted = predicted._replace(noise=predicted.noise * left, noises=predicted.noises * left[:, None])
    return held_out._replace(error=error, prediction=predicted), shares


def _rescaled(calibration: Calibration, noise: np.ndarray, kinds: int) -> Calibration:
    """For members that give their whole noise, of which only these shares count."""
    coefficients = calibration.coefficients.copy()
    coefficients[:, :kinds] *= noise[:, None]
    return calibration.model_copy(
        update={"coefficients": coefficients, "noise_factor": calibration.noise_factor * noise}
    )


def _fit_limits(
    table: Prepared, held_out: HeldOut, scales: np.ndarray, piled: np.ndarray, calibration: Calibration
) -> tuple[Limits, np.ndarray]:
    """Also gives the factor on each target's scale."""
    targets, ranges, rows = table.targets, table.ranges, table.task.folds.rows
    limits, factors = (
        Limits.plain(ranges.ends).model_copy(update={"yes_no": ranges.yes_no}),
        np.ones(len(targets.std)),
    )
    truth, ends = targets.transform(table.y[rows]), in_logs(ranges.ends, targets.log)
    centre, scales = truth - held_out.error * targets.std, scales * targets.std
    for target, (low, high) in enumerate(ends.T):
        cells = (exact := ~np.isnan(centre[:, target]) & ~held_out.censored[:, target]), target
        if ranges.yes_no[target]:
            limits.odds[:, target] = fit_odds(truth[cells] == high, (centre[cells] - low) / (high - low))
        elif piled[:, target].any():
            limits.pull[..., target], factors[target] = fit_pull(
                truth[cells],
                centre[cells],
                scales[cells],
                held_out.groups[exact],
                ends[:, target],
                calibration.dof[target],
            )
    return limits, factors
