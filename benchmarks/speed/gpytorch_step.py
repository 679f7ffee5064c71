"""One step of the search for a kernel: GPyTorch's exact marginal likelihood beside caveat's own gradient.

GPyTorch is not a dependency; install it to run this. Its kernel here is the simpler of the two: the same
squared exponential and Matérn parts, with no warps and no additive part.
"""

import timeit

import gpytorch
import torch

from caveat.methods.gp.families import Family
from caveat.methods.gp.kernel import Kernel
from caveat.methods.gp.likelihood import Sample, cost_and_gradient

INPUTS = 8


def compare(members, rows):
    x = torch.rand(rows, INPUTS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    y, batch = x.sum(dim=1).sin(), torch.Size([members])
    parts = (gpytorch.kernels.RBFKernel, gpytorch.kernels.MaternKernel)
    smooth, rough = (
        gpytorch.kernels.ScaleKernel(part(ard_num_dims=INPUTS, batch_shape=batch), batch_shape=batch)
        for part in parts
    )
    kernel = (smooth + rough).double()
    likelihood = gpytorch.likelihoods.GaussianLikelihood(batch_shape=batch).double()
    settings = Family("", x.new_zeros(INPUTS)).start(torch.ones(members, INPUTS, dtype=torch.bool)).values

    def theirs():
        # Its iterative solvers are not precise enough for a noise-free target.
        with gpytorch.settings.fast_computations(False, False, False):
            prior = gpytorch.distributions.MultivariateNormal(x.new_zeros(members, rows), kernel(x))
            likelihood(prior).log_prob(y).sum().backward()

    def ours():
        cost_and_gradient(Kernel(settings), Sample.whole(x, y[:, None]))

    slow, fast = (min(timeit.repeat(step, number=3, repeat=4)) / 3 for step in (theirs, ours))
    print(f"{members} × {rows} rows: GPyTorch {1e3 * slow:.1f} ms, caveat {1e3 * fast:.1f} ms")


if __name__ == "__main__":
    for size in ((9, 100), (5, 300), (1, 1000)):
        compare(*size)
