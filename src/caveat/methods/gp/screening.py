"""Finds the few inputs that matter among many, by adding them to a Gaussian process a few at a time."""

import math

import torch
from torch import Tensor

from caveat.methods.gp.families import Family
from caveat.methods.gp.kernel import OFF, Kernel, of_inputs
from caveat.methods.gp.likelihood import Sample, solve_kernel
from caveat.methods.gp.search import Search

SCREENED_ABOVE = 12
"""Inputs. With fewer, a kernel's own lengths sort them out."""
MAX_KEPT = 24
STAGES = ((250, 10), (800, 3))
"""The rows, and the most rounds on them."""
STEPS_A_ROUND = 22
TRIED = 2
"""The number of inputs that a round takes in on trial, beside those whose effect is beyond chance."""
TERM_WEIGHTS = torch.tensor([[1, 0.8, 0.5, 0.3, 0, 0], [0, 0, 1, 1, 1, 1]], dtype=torch.float64).T
"""Of an input's polynomials of degree 1 to 6, in a gentle effect and in a wavy one."""


def screen(x: Tensor, y: Tensor) -> Tensor:
    """Whether each input matters. `x` runs from −1 to 1, and its rows are in random order."""
    inputs = x.shape[1]
    family, active = Family("", x.new_zeros(inputs), additive=True), torch.zeros(inputs, dtype=torch.bool)
    values = family.start(active[None]).values
    values[0, -1] = 0.0
    rows = 0
    for stage, rounds in STAGES:
        if min(stage, len(x)) <= rows:
            break
        rows = min(stage, len(x))
        sample, terms, idle_rounds = Sample.whole(x[:rows], y[:rows]), _polynomials(x[:rows]), 0
        tried = active
        for _ in range(rounds):
            added = _candidates(values, active, tried, sample, terms)
            if not added.any():
                break
            # From the start, since a length that an earlier round switched off would not come back.
            search = Search(family.start((active | added)[None]), STEPS_A_ROUND)
            search.run(sample)
            values = search.hyperparameters
            active = _prune(values, active | added, sample)
            idle_rounds, tried = (0, active) if (active & added).any() else (idle_rounds + 1, tried | added)
            if idle_rounds == (2 if stage == STAGES[0][0] else 1) or active.sum() >= min(MAX_KEPT, inputs):
                break
    return active


def strongest(x: Tensor, y: Tensor, count: int) -> Tensor:
    """Whether each input is among the `count` with the largest effects of their own."""
    by_term = (_polynomials(x).permute(1, 2, 0) @ (y - y.mean(dim=0))).square().sum(dim=2)
    effects = by_term @ TERM_WEIGHTS[:, 0]
    return effects.argsort(descending=True).argsort() < count


def _polynomials(x: Tensor) -> Tensor:
    """(rows, inputs, terms), orthonormal for each input; zero for a term that its levels cannot show."""
    terms: list[Tensor] = []
    for power in range(1, len(TERM_WEIGHTS) + 1):
        term = x**power - (x**power).mean(dim=0)
        for earlier in terms:
            term = term - earlier * (earlier * term).sum(dim=0)
        size = term.norm(dim=0)
        terms.append(torch.where(size > 1e-6, term / size, 0.0))
    return torch.stack(terms, dim=2)


def _candidates(values: Tensor, active: Tensor, tried: Tensor, sample: Sample, terms: Tensor) -> Tensor:
    """The inputs to try next, by score tests."""
    columns = active.nonzero()[:, 0]
    x = sample.x[..., columns]
    _, factor, alpha = solve_kernel(Kernel(of_inputs(values, columns)), sample._replace(x=x))
    precision, flat = torch.cholesky_inverse(factor)[0], terms.flatten(1)

    def scores(found: Tensor, expected: Tensor) -> Tensor:
        """For an idle input, each term's has a mean of one."""
        ratios = found / ((expected @ flat) * flat).sum(dim=0).clamp(min=1e-100)
        return (ratios.view(len(active), -1) @ TERM_WEIGHTS).masked_fill(tried[:, None], -1)

    alone, wavy = scores((alpha[0].T @ flat).square().sum(dim=0), precision).T
    # An input may act only together with the others.
    near = torch.cdist(x[0], x[0]).square_().div_(-max(len(columns) / 2, 1)).exp_()
    together = scores((((alpha[0] @ alpha[0].T) * near) @ flat).mul_(flat).sum(dim=0), precision * near)[:, 0]
    order = alone.argsort(descending=True)
    clear = alone > 2 * math.log(len(active)) + 5
    count = int(clear.sum().clamp(TRIED, MAX_KEPT // 3))
    added = torch.zeros_like(active)
    added[order[:count]] = True
    for others in (wavy, together):
        added[others.masked_fill(added, -1).argmax()] = True
    return added & ~tried


def _prune(values: Tensor, active: Tensor, sample: Sample) -> Tensor:
    """Switches off in `values` those that gain less than the best of as many idle inputs would."""
    columns = active.nonzero()[:, 0]
    own, sample = of_inputs(values, columns), sample._replace(x=sample.x[..., columns])
    solved = solve_kernel(Kernel(own), sample)
    # Without an input, the noise must take up what it explained.
    typical = -0.5 * float(torch.cholesky_inverse(solved.factor)[0].diagonal().median().log())
    losses = []
    for place in range(len(columns)):
        trials = own.repeat(2, 1)
        trials[:, [place, 2 * len(columns) + place]], trials[1, -1] = -OFF, max(typical, float(own[0, -1]))
        losses.append(solve_kernel(Kernel(trials), sample).cost.min() - solved.cost[0])
    gains = torch.stack(losses)
    idle = columns[(gains < math.log(len(active))) & (gains < gains.max())]
    values[0, :-3].view(3, -1)[:, idle] = values.new_tensor([[-OFF], [0], [-OFF]])
    return active.index_fill(0, idle, False)
