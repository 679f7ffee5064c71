"""Where targets end, and how likely a row is to lie on a limit, as held-out rows showed."""

from typing import Self

import numpy as np
from scipy import special
from scipy.optimize import minimize
from torch import Tensor

from caveat._util.logarithm import in_logs, in_units, library_of
from caveat.io.records import Array, Record
from caveat.uncertainty.scale import matching_factor
from caveat.uncertainty.student_t import constant_like, student_log_density

SIDES = np.array([-1.0, 1.0])
NO_PULL = np.array([[0.0, 0.0], [0.0, 0.0], [1.0, 1.0]])
SURE = 0.02
"""Nearer than this to no or to yes, a prediction's own log odds are mostly its error."""
USUAL_ODDS, ODDS_PRIOR = np.array([0.0, 2.0, 0.5]), np.array([2.0, 4.0, 1.0])
"""The mean and the standard deviation of the prior on `odds`. The mean leaves a prediction about as it is."""
MAX_ROWS = 20_000


class Limits(Record):
    """Each array has a last axis of targets."""

    ends: Array
    """The lower limits and the upper ones, in the user's units; infinite where there is none."""
    pull: Array
    """(3, 2, targets): the depth, edge and width of a step at each limit, on the modelled scale.

    Members predict a value near a limit where rows lie on it. The step moves the Student-t past that limit.
    """
    yes_no: Array
    odds: Array
    """(3, targets): the log odds of a yes, as a weighted sum of `_odds_terms`."""

    @classmethod
    def plain(cls, ends: np.ndarray) -> Self:
        """Limits that only cut a distribution off. They may differ by row: (2, rows, targets)."""
        count = ends.shape[-1]
        pull = np.repeat(NO_PULL[..., None], count, axis=2)
        return cls(ends=ends, pull=pull, yes_no=np.zeros(count, bool), odds=np.zeros((3, count)))

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.ends).reshape(-1, len(self.yes_no)).any(axis=0)

    @property
    def no_and_yes(self) -> np.ndarray:
        """The `ends`, but 0 and 1 for other targets, so that nothing infinite reaches a gradient."""
        return np.array([np.where(self.yes_no, end, spare) for spare, end in enumerate(self.ends)])

    def clip[Values: (np.ndarray, Tensor)](self, values: Values) -> Values:
        return clipped(values, *(constant_like(values, end) for end in self.ends))

    def in_units(self, values: np.ndarray, log: np.ndarray) -> np.ndarray:
        """From the modelled scale. A value on a limit comes back as that limit, with no round-off."""
        (low, high), inside = in_logs(self.ends, log), self.clip(in_units(values, log))
        return np.where(values <= low, self.ends[0], np.where(values >= high, self.ends[1], inside))

    def expected[Values: (np.ndarray, Tensor)](
        self, predicted: Values, doubt: Values | float = 0.0
    ) -> Values:
        """Turns the members' prediction of a yes/no target into its mean; other targets stay as they are.

        `doubt` is a variance that no held-out row had, and draws the odds towards even.
        """
        if not self.yes_no.any():
            return predicted
        no, yes, *weights = (constant_like(predicted, each) for each in (*self.no_and_yes, *self.odds))
        terms = _odds_terms((predicted - no) / (yes - no))
        log_odds = weights[0] + weights[1] * terms[1] + weights[2] * terms[2]
        slope = constant_like(predicted, self.odds[1] + 4 * self.odds[2]) / (yes - no)
        # MacKay's approximation to the mean of a logistic function.
        chance = _logistic(log_odds / (1 + np.pi / 8 * slope**2 * doubt) ** 0.5)
        flags = constant_like(predicted, self.yes_no)
        return library_of(predicted).where(flags, no + (yes - no) * chance, predicted)


def clipped[Values: (np.ndarray, Tensor)](values: Values, low: Values, high: Values) -> Values:
    """NaN stays NaN, which ONNX does not promise of a maximum."""
    where = library_of(values).where
    return where(values < low, low, where(values > high, high, values))


def pulled[Values: (np.ndarray, Tensor)](centre: Values, pull: np.ndarray) -> Values:
    moved = centre
    for side in pull.swapaxes(0, 1):
        if side[0].any():
            depth, edge, width = (constant_like(centre, each) for each in side)
            moved = moved + depth * _logistic((centre - edge) / width)
    return moved


def fit_pull(
    truth: np.ndarray, centre: np.ndarray, scale: np.ndarray, groups: np.ndarray, ends: np.ndarray, dof: float
) -> tuple[np.ndarray, float]:
    """For one target, by the likelihood of held-out rows; all on the modelled scale.

    Also gives the factor on the scale with which the rows between the limits stay covered as they were.
    """
    sample = np.random.default_rng(0).permutation(len(truth))[:MAX_ROWS]
    truth, centre, scale, groups = (each[sample] for each in (truth, centre, scale, groups))
    side = SIDES @ (truth == ends[:, None])
    piled, inside, unit = np.isin(SIDES, side), side == 0, np.median(scale[side == 0])

    def steps(point: np.ndarray) -> np.ndarray:
        """The prior expects each of a step's three sizes to be about a typical scale."""
        pull, (depth, inset, width) = NO_PULL.copy(), point.reshape(3, -1)
        outwards = SIDES[piled] * unit
        pull[:, piled] = (
            outwards * np.exp(depth),
            ends[piled] - outwards * np.sinh(inset),
            outwards * np.exp(width),
        )
        return pull

    def scores(point: np.ndarray) -> np.ndarray:
        return (truth - pulled(centre, steps(point)[..., None])) / scale

    def cost(point: np.ndarray, factor: float) -> float:
        z = scores(point) / factor
        on_limits = np.log(special.stdtr(dof, -(side * z)[~inside]) + 1e-300)
        return float(point @ point / 2 - on_limits.sum() - student_log_density(z[inside], dof).sum())

    point, factor = np.zeros(3 * piled.sum()), 1.0
    before = matching_factor(((truth - centre) / scale)[inside], groups[inside], dof)
    for _ in range(2 * piled.any()):
        point = minimize(cost, point, (factor,), bounds=[(-6, 6)] * len(point), tol=1e-5).x
        factor = max(matching_factor(scores(point)[inside], groups[inside], dof) / before, 1.0)
    return steps(point), factor


def fit_odds(yes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Platt's scaling of held-out predictions, with his softened labels: few rows prove no certainty."""
    terms = np.column_stack(_odds_terms(predicted))
    labels = np.where(yes, (yes.sum() + 1) / (yes.sum() + 2), 1 / ((~yes).sum() + 2))

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, offset = terms @ weights, (weights - USUAL_ODDS) / ODDS_PRIOR
        loss = np.sum(np.logaddexp(0, log_odds) - labels * log_odds) + offset @ offset / 2
        return loss, (special.expit(log_odds) - labels) @ terms + offset / ODDS_PRIOR

    return minimize(cost, USUAL_ODDS, jac=True, bounds=[(None, None), (0, None), (0, None)]).x


def _odds_terms[Values: (np.ndarray, Tensor)](share: Values) -> tuple[Values, Values, Values]:
    """A constant, the prediction and its own log odds. Members that run wild make a row no surer."""
    sure = share.clip(SURE, 1 - SURE)
    return 0 * share + 1, share.clip(-0.25, 1.25) - 0.5, library_of(share).log(sure / (1 - sure))


def _logistic[Values: (np.ndarray, Tensor)](values: Values) -> Values:
    return values.sigmoid() if isinstance(values, Tensor) else special.expit(values)
