"""Gaussian processes of one family, and honest predictions of their own training rows."""

import numpy as np
import torch
from torch import Tensor

from caveat.io.progress import Advance, part
from caveat.methods.gp.families import Family
from caveat.methods.gp.inducing import VARIANCE_ROWS, condense
from caveat.methods.gp.kernel import CURVED_PAST, Kernel, inputs_on, of_inputs
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.gp.selection import FEW_ROWS, MAX_SEARCH_ROWS, KernelSelection
from caveat.methods.learner import Cut, Fitted
from caveat.methods.pooled import Pooled
from caveat.methods.race import Outrun, Race
from caveat.training.network import Members

INDUCING_POINTS = 1024
MAX_STORED_ROWS = 8000
"""Of all kernels together."""
MAX_ROWS = 16_000
"""That the inducing points of all kernels are fitted to, if the held-out rows are not more."""
MAX_NOISELESS_ROWS, NOISELESS = 50_000, 1e-8
"""The same where the noise is under this share of the signal. No other kind would make better use of them."""
FOLDS_ANSWER_UP_TO, FEWER_MEMBERS = 128, 3
"""With more rows, only so many kernels answer. That costs less, and still shows how unsure the kernel is."""
STRAYED = 4.0
"""The ratio of errors at which a fold's search has plainly failed, as by missing an input."""


class GaussianProcessLearner:
    def __init__(self, selection: KernelSelection, family: Family) -> None:
        self.selection, self.task, self.family, self.label = selection, selection.task, family, family.label
        self.kernels, self.rows = range(len(selection.rows)), np.flatnonzero(self.task.distinct)
        by_size = np.interp(len(self.rows), [50, FEW_ROWS, MAX_SEARCH_ROWS, MAX_ROWS], [0.2, 1, 2, 4])
        self.cost = len(self.kernels) * float(by_size) / len(selection.families)

    def fit(self, advance: Advance, race: Race) -> Fitted:
        selection = self.selection
        if self.family not in selection.finalists(part(advance, 0.5)):
            raise Outrun
        share = part(advance, 0.5 / len(self.kernels))
        found = torch.stack([selection.of_all_rows(self.family, kernel, share) for kernel in self.kernels])
        if not selection.few:
            self._adopt(found)
            return self._with_shared_kernel()
        previous = self.task.previous.get(self.label)
        # Keeping the number of members keeps every row in its fold.
        members = previous.hyperparameters.shape[1] if isinstance(previous, GaussianProcesses) else 0
        count = members - 1 if members > FEWER_MEMBERS else 8 if len(self.rows) <= 64 else 4
        left_out = self.task.folds.left_out(count, repeats=1)
        folds = [selection.of_folds(self.family, kernel, left_out, share) for kernel in self.kernels]
        self._adopt(torch.cat([found, torch.stack(folds)], dim=1))
        return self._with_folds(left_out)

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        pieces, limit = [], INDUCING_POINTS * (2 if thorough else 1)
        for cut in cuts:
            kept = np.zeros(len(self.task.distinct), bool)
            kept[cut.train] = True
            rows = np.unique(np.concatenate([rows[kept[rows]][:limit] for rows in self.selection.rows]))
            pieces.append(Pooled.of(self._condition(rows, members=1)(self.task.data.x[cut.test])))
            advance(1 / len(cuts))
        return Pooled.join(pieces)

    def _adopt(self, hyperparameters: Tensor) -> None:
        """Without the inputs that are off in every member."""
        on = inputs_on(hyperparameters).any(dim=(0, 1))
        self.columns = on.nonzero()[:, 0] if on.any() else torch.arange(1)
        self.hyperparameters = of_inputs(hyperparameters, self.columns)

    def _with_folds(self, left_out: np.ndarray) -> Fitted:
        """Each row is predicted with the kernel that was found without its fold."""
        network, asked = self._condition(self.rows), self.task.folds.rows
        groups = torch.from_numpy(self.task.folds.groups[self.rows])
        members = network.merge([posterior.leave_out(groups) for posterior in network.posteriors])
        position = np.searchsorted(self.rows, self.task.originals[asked])
        member = 1 + left_out[:, asked].argmax(axis=0)
        held_out = Pooled.of(Members(*(field[member, position][None] for field in members)))
        answering = len(members.mean) if len(self.rows) <= FOLDS_ANSWER_UP_TO else FEWER_MEMBERS
        answering = answering if _are_alike(members.mean[:answering], network.y) else 1
        by_all = Pooled.of(Members(*(field[:answering, position] for field in members)))
        return Fitted(self._condition(self.rows, answering), held_out, 0.0, by_all=by_all)

    def _with_shared_kernel(self) -> Fitted:
        asked = self.task.originals[self.task.folds.rows]
        network, members = self._condense(asked)
        # The search saw these rows. As in Akaike's criterion, each length flatters their error by 1/rows.
        flattered = torch.zeros_like(members.mean[0])
        for kernel, rows in enumerate(self.selection.rows):
            lengths = inputs_on(self.hyperparameters[kernel, 0]).sum()
            seen = torch.from_numpy(np.isin(asked, rows[:MAX_SEARCH_ROWS]))[:, None]
            flattered += (seen & (network.kernel_of == kernel)) * lengths / min(len(rows), MAX_SEARCH_ROWS)
        mean = members.mean + (members.mean - self.task.data.y[asked]) * flattered
        return Fitted(network, Pooled.of(members._replace(mean=mean)), 0.0)

    def _condense(self, asked: np.ndarray) -> tuple[GaussianProcesses, Members]:
        """Each kernel has inducing points of its own, at which the other kernels' targets are not known."""
        data, count = self.task.data, len(self.kernels)
        points, values, held_out, exponents = [], [], [], []
        gains = torch.ones(data.y.shape[1], dtype=torch.float64)
        for kernel, rows in enumerate(self.selection.rows):
            wanted, own = np.isin(rows, asked), self.selection.kernel_of == kernel
            covariance = Kernel(self.hyperparameters[kernel])
            most = (MAX_NOISELESS_ROWS if covariance.noise < NOISELESS else MAX_ROWS) / count
            rows = rows[wanted | (np.cumsum(~wanted) <= most - wanted.sum())]
            x, y = self.selection.table(kernel, rows)
            groups, limit = torch.from_numpy(self.task.folds.groups[rows]), MAX_STORED_ROWS // count
            variances = self.selection.variances(kernel, rows)
            found = condense(
                covariance, x[:, self.columns], y, groups, min(limit, INDUCING_POINTS), variances
            )
            points.append(rows[found.rows.numpy()])
            values.append(y.new_full((len(found.rows), len(own)), torch.nan))
            values[-1][:, own], gains[own] = found.y, found.gain
            exponents.append(found.exponent)
            # A row at which the kernel's targets are not known gets NaN.
            position = np.full(len(data.y), len(rows))
            position[rows] = np.arange(len(rows))
            padded = (torch.cat([field, torch.nan * field[:, :1]], dim=1) for field in found.held_out)
            held_out.append(Members(*(field[:, position[asked]] for field in padded)))
        network = self._condition(np.concatenate(points))
        network.y, network.gains, network.exponents = torch.cat(values), gains, gains.new_tensor(exponents)
        network.variance_rows = torch.full((count,), VARIANCE_ROWS)
        return network, network.merge(held_out)

    def _condition(self, rows: np.ndarray, members: int | None = None) -> GaussianProcesses:
        data, selection, count = self.task.data, self.selection, len(self.kernels)
        return GaussianProcesses(
            {
                "columns": self.columns,
                "x": data.x[rows][:, self.columns].double(),
                "y": data.y[rows].double(),
                "low": selection.low[self.columns],
                "high": selection.high[self.columns],
                "hyperparameters": self.hyperparameters[:, :members].contiguous(),
                "variances": torch.stack([selection.variances(kernel, rows) for kernel in self.kernels]),
                "kernel_of": selection.kernel_of,
                "curved_past": torch.tensor(CURVED_PAST, dtype=torch.float64),
                "variance_rows": torch.full((count,), len(rows)),
                "exponents": torch.ones(count, dtype=torch.float64),
                "gains": torch.ones(data.y.shape[1], dtype=torch.float64),
            }
        )


def _are_alike(left_out: Tensor, y: Tensor) -> bool:
    """Whether no fold's kernel would spoil an average with that of all rows, which comes first."""
    errors = (left_out - y).abs().nanmean(dim=1)
    return bool((errors <= STRAYED * errors[0]).all())
