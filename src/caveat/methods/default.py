"""The kinds of member that the default method trains, in the order in which they race."""

from caveat.errors import CaveatError
from caveat.methods.gp.learner import INDUCING_POINTS, GaussianProcessLearner
from caveat.methods.gp.selection import KernelSelection, share_kernels
from caveat.methods.learner import Learner, Task
from caveat.methods.mlp.learner import GradientSettings, PerceptronLearner
from caveat.methods.small.learner import SmallLearner

MAX_SMALL_TARGETS = 8
"""Each target has small networks of its own."""
MAX_KERNEL_ROWS = 18_000
"""Each pattern of failed runs needs a process of its own, and with few rows those are cheap."""


def choose_learners(task: Task, network: str, settings: GradientSettings, gridded: bool) -> list[Learner]:
    if task.data.censored.any():
        if network in ("gp", "small"):
            raise CaveatError(f"Targets that are lower bounds need network='mlp' or 'auto'; got {network!r}.")
        network = "mlp"
    learners: list[Learner] = []
    if network in ("auto", "gp"):
        kernel_of = share_kernels(task.data.y.numpy())
        rows = min(task.distinct.sum(), INDUCING_POINTS)
        if network == "gp" or (kernel_of.max() + 1) * rows <= MAX_KERNEL_ROWS:
            selection = KernelSelection(task, kernel_of, settings.steps, gridded)
            learners += [GaussianProcessLearner(selection, family) for family in selection.families]
    if network in ("auto", "mlp"):
        learners.append(PerceptronLearner(task, settings))
    if network == "small" or (network == "auto" and task.data.y.shape[1] <= MAX_SMALL_TARGETS):
        learners.append(SmallLearner(task, settings.steps))
    return learners
