"""The kinds of member that the default method trains: each one that can pay at the table's size."""

from caveat.errors import CaveatError
from caveat.methods.gp.learner import FEW_ROWS, GaussianProcessLearner, share_kernels
from caveat.methods.learner import Learner, Task
from caveat.methods.mlp.learner import GradientSettings, PerceptronLearner
from caveat.methods.small.learner import SmallLearner

SMALL_TABLE_ROWS = 3000
LIMITS = {"gp": (8000, 300), "small": (20_000, 150)}
"""The rows and inputs above which a kind is refused even when asked for."""


def choose_learners(task: Task, network: str, settings: GradientSettings, gridded: bool) -> list[Learner]:
    rows, inputs, targets = int(task.distinct.sum()), task.data.x.shape[1], task.data.y.shape[1]
    censored = bool(task.data.censored.any())
    if network in LIMITS:
        if censored:
            raise CaveatError(f"Targets that are lower bounds need network='mlp' or 'auto'; got {network!r}.")
        if rows > LIMITS[network][0] or inputs > LIMITS[network][1]:
            raise CaveatError(
                f"network={network!r} takes {LIMITS[network][0]:,} rows and {LIMITS[network][1]} inputs; "
                f"got {rows:,} and {inputs}."
            )
    small_table = network == "auto" and rows <= SMALL_TABLE_ROWS and not censored
    learners: list[Learner] = []
    if network in ("auto", "mlp"):
        learners.append(PerceptronLearner(task, settings))
    if network == "small" or (
        small_table and inputs <= 40 and targets <= 8 and rows * targets <= SMALL_TABLE_ROWS
    ):
        learners.append(SmallLearner(task, settings.steps))
    if network == "gp" or (small_table and inputs <= 100):
        kernel_of = share_kernels(task.data.y[task.distinct].numpy())
        # Each pattern of failed runs needs a process of its own, and with few rows those are cheap.
        if network == "gp" or (kernel_of.max() + 1) * rows <= 6 * SMALL_TABLE_ROWS:
            # With many scattered rows the first family finds the Matérn kernel itself, if that suits.
            families = ["smooth", *["matern"] * (gridded or rows <= FEW_ROWS)]
            # A few levels cannot pin down the additive part between them.
            families += ["additive"] * (rows <= FEW_ROWS and not gridded)
            learners += [
                GaussianProcessLearner(task, kernel_of, family, settings.steps) for family in families
            ]
    return learners
