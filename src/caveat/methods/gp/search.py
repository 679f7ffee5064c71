"""Searches for the most likely hyperparameters of a batch of Gaussian processes."""

import torch
from torch import Tensor

from caveat.io.progress import Advance, ignore
from caveat.methods.gp.families import Start
from caveat.methods.gp.kernel import OFF, Kernel, among_inputs, of_inputs
from caveat.methods.gp.likelihood import Sample, cost_and_gradient

EARLY_LIMIT = 4.0
FIRST_STEP = 0.2
STEP_LIMITS = (1e-3, 0.7)
WARP_PRECISION = 16.0
SETTLED = 0.02
"""A search ends when its last steps have changed no member's cost by this much."""
SETTLING_STEPS = 4


class Search:
    """By Rprop, which looks only at the sign of each derivative.

    So the batch's problems do not affect one another, and the round-off of a nearly singular kernel does
    no harm. Inputs that are off in every member cost nothing.
    """

    def __init__(self, start: Start, steps: int, done: int = 0) -> None:
        """The search is to take `steps` in all, of which `done` are behind it."""
        self.inputs, self.steps, self.done = start.values.shape[1] // 3 - 1, steps, done
        self.columns = start.free[:, : self.inputs].any(dim=0).nonzero()[:, 0]
        self.values, self.free, self.centre = (of_inputs(field, self.columns) for field in start)
        self.sizes, self.signs = torch.full_like(self.values, FIRST_STEP), torch.zeros_like(self.values)
        self.cost = self.values.new_zeros(len(self.values))
        """Each member's negative log posterior, before the last step."""
        # Few inputs matter, and warps are near their family's, unless the data say otherwise.
        counts = torch.tensor([len(self.columns)] * 3 + [1] * 3)
        self.sparsity = self.values.new_tensor([1, 0, 1, 0, 0, 0]).repeat_interleave(counts)
        self.precision = self.values.new_tensor([0, WARP_PRECISION, 0, 0, 1, 0]).repeat_interleave(counts)

    @property
    def hyperparameters(self) -> Tensor:
        return among_inputs(self.values, self.columns, self.inputs)

    def keep(self, members: Tensor) -> None:
        self.values, self.free, self.centre = self.values[members], self.free[members], self.centre[members]
        self.sizes, self.signs, self.cost = self.sizes[members], self.signs[members], self.cost[members]

    def run(self, sample: Sample, share: float = 1.0, advance: Advance = ignore) -> None:
        """Until `share` of the steps are done. `advance` is told of each as a share of all."""
        # The rows may have changed, and the optimum with them.
        self.sizes.clamp_(min=FIRST_STEP / 2)
        sample, costs = sample._replace(x=sample.x[..., self.columns]), []
        for _ in range(self.done, max(round(share * self.steps), 1)):
            self._step(sample)
            costs.append(self.cost)
            advance(1 / self.steps)
            recent = torch.stack(costs[-SETTLING_STEPS:])
            if len(recent) == SETTLING_STEPS and (recent - self.cost).abs().max() < SETTLED:
                break

    def _step(self, sample: Sample) -> None:
        # An input or a part that is switched off has no gradient, so it may go only once the rest settles.
        limit = EARLY_LIMIT + (OFF - EARLY_LIMIT) * (self.done / self.steps) ** 3
        held = torch.where(self.free, self.values.clamp(-limit, limit), self.values)
        self.values = torch.cat([held[:, :-1], self.values[:, -1:]], dim=1)
        cost, gradient = cost_and_gradient(Kernel(self.values), sample)
        size, offset = self.sparsity * self.values.exp(), self.values - self.centre
        self.cost = cost + (size + self.precision / 2 * offset.square()).sum(dim=1)
        signs = (gradient + size + self.precision * offset).nan_to_num_().sign_().mul_(self.free)
        agreement = signs * self.signs
        self.sizes.mul_(1 + 0.2 * (agreement > 0) - 0.5 * (agreement < 0)).clamp_(*STEP_LIMITS)
        self.signs = signs.mul_(agreement >= 0)
        self.values = self.values.addcmul_(self.signs, self.sizes, value=-1).clamp_(-OFF, OFF)
        self.done += 1
