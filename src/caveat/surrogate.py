"""The estimator that users hold."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted
from torch import nn

from caveat.analysis.combinations import Function, difference_of_rows, function_of_outputs
from caveat.analysis.members import dropout_sites, predict_members
from caveat.analysis.metrics import score
from caveat.analysis.overview import Overview
from caveat.analysis.reach import find_reach
from caveat.design.bounds import choose_within
from caveat.design.pool import choose_from_pool
from caveat.encoding.inputs import UNSEEN, Cells
from caveat.errors import CaveatError, CaveatWarning
from caveat.estimate import DEFAULT_LEVEL, Estimate
from caveat.export.graph import write_graph
from caveat.export.module import as_module
from caveat.io.files import PathLike
from caveat.io.frames import listing
from caveat.methods.learner import CURVE_COLUMNS
from caveat.methods.published.custom import Custom
from caveat.model.arguments import FitArguments
from caveat.model.augmentation import Augment, augmented
from caveat.model.fitting import fit_model
from caveat.model.preparation import Prepared
from caveat.model.state import Model
from caveat.model.storage import MODEL_FILE, Contents
from caveat.model.summary import Summary, outlier_advice
from caveat.model.tolerance import judge_width, read_tolerance
from caveat.model.warm_start import warm_started
from caveat.model.weighting import weighted
from caveat.options import Options, TargetLimits, Tolerance
from caveat.uncertainty.student_t import check_level


class Surrogate(RegressorMixin, BaseEstimator):
    """A fast model of a table of results, with calibrated error bars and a verdict on every prediction.

    Parameters
    ----------
    method
        How members come to differ: "ensemble", or the papers' "bagging", "bootstrap", "dropout", "mixed",
        "epochs", "laplace" or "constant".
    network
        "auto" blends the kinds that suit the table by their held-out errors. "mlp" (gradient-trained),
        "small" (Levenberg–Marquardt) or "gp" (Gaussian process) forces one. The papers' networks are "relu",
        "transformer" and "transformer-paper". Or your own `torch.nn.Module`, from (rows, inputs) to
        (rows, targets).
    calibrate
        False gives the members' own variance as a Gaussian, as published; it promises nothing.
    rehearse
        Whether to learn how errors grow outside the data. If not, every row outside is unreliable.
        None is yes, except for a published method that is raw, and for a trained module.
    tolerance
        The error that you can accept: a number in the target's units, or text such as "5%". One for
        all targets, a list, or a dictionary by name. A row whose interval allows more is unreliable.
    features
        Further inputs, as {name: formula}.
    baseline
        Formulas whose weighted sum, with a constant, is fitted by least squares. The rest is learned.
    inputs
        The columns of X to use, even if they look like labels. By default, all that do not.
    categorical
        Number columns to treat as categories, such as a random seed.
    log_target
        Whether to model a target's logarithm; given like `tolerance`. None decides from the data.
    limits
        (lower, upper) that a target cannot pass, either of them None; given like `tolerance`. By default a
        limit is assumed where rows pile up on it. A target with no value between its limits is yes/no.
    keep_outliers
        Whether to learn from values that dwarf the rest of their column, or look like a failed run's code.
    members, width, depth, steps, batch_size, learning_rate
        Of the gradient-trained networks; None follows the size of the table. `steps` also caps the
        iterations of the other kinds. With a published method, `width` may list the hidden layers.
    optimizer
        "soap", "adam" or "sgd", for the gradient-trained networks.
    loss
        "likelihood", "mse" or "mae", for the gradient-trained networks.
    epochs, anneal
        Train for exactly this many passes over the rows; with `anneal=False`, at a constant rate.
    fraction, replacement
        The share of the groups that each network is trained on, and whether one can be drawn again.
    spread
        "std", or "central68" for half the range that holds the central 68 % of the members.
    passes, dropout_rate, prediction_rate, dropout_sites, exact_dropout
        Dropout's passes, its rate in training and at prediction, where it acts, and whether each pass
        drops exactly its share of the units.
    dropout_search
        "pearson" or "rmse" chooses the sites and the rate at prediction on held-out rows.
    snapshot_every
        The epochs between the members of "epochs".
    trained
        Your module is trained already, on other rows, in the units of X and y. `fit` only calibrates.
    device
        Where networks are trained: "cpu" or "cuda". The fitted model is on the CPU.
    random_state
        The same seed repeats a fit on the same machine. Global random state is never used.
    progress
        Whether long work shows its progress on standard error.
    warm_start
        Whether `fit` starts from the weights of the last fit, whose rows must come first, unchanged.
    """

    def __init__(
        self,
        method: str = "ensemble",
        *,
        network: str | nn.Module = "auto",
        calibrate: bool = True,
        rehearse: bool | None = None,
        tolerance: Tolerance = None,
        features: Mapping[str, str] | None = None,
        baseline: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        log_target: bool | Sequence[bool | None] | Mapping[str, bool | None] | None = None,
        limits: TargetLimits = None,
        keep_outliers: bool = False,
        members: int | None = None,
        width: int | Sequence[int] | None = None,
        depth: int | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str = "soap",
        loss: str = "likelihood",
        epochs: int | None = None,
        anneal: bool = True,
        fraction: float | None = None,
        replacement: bool = False,
        spread: str = "std",
        passes: int | None = None,
        dropout_rate: float | None = None,
        prediction_rate: float | None = None,
        dropout_sites: Sequence[str] | None = None,
        exact_dropout: bool = False,
        dropout_search: str | None = None,
        snapshot_every: int | None = None,
        trained: bool = False,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
        progress: bool = True,
        warm_start: bool = False,
    ) -> None:
        self.method = method
        self.network = network
        self.calibrate = calibrate
        self.rehearse = rehearse
        self.tolerance = tolerance
        self.features = features
        self.baseline = baseline
        self.inputs = inputs
        self.categorical = categorical
        self.log_target = log_target
        self.limits = limits
        self.keep_outliers = keep_outliers
        self.members = members
        self.width = width
        self.depth = depth
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.loss = loss
        self.epochs = epochs
        self.anneal = anneal
        self.fraction = fraction
        self.replacement = replacement
        self.spread = spread
        self.passes = passes
        self.dropout_rate = dropout_rate
        self.prediction_rate = prediction_rate
        self.dropout_sites = dropout_sites
        self.exact_dropout = exact_dropout
        self.dropout_search = dropout_search
        self.snapshot_every = snapshot_every
        self.trained = trained
        self.device = device
        self.random_state = random_state
        self.progress = progress
        self.warm_start = warm_start

    @torch.inference_mode(False)
    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        censored: Any = None,
        representative: Any = None,
        augment: Augment | None = None,
        noise: Any = None,
    ) -> Self:
        """`y` may have many columns, and an empty, NaN or infinite value in it is a failed run.

        Rows with the same label in `groups` are held out together, so error bars hold for new groups.
        `censored` flags the rows, or the values, at which the target is only a lower bound.
        `representative` flags the rows that are a random sample of those that will be asked about, where
        others were chosen. Reported error and coverage then rest on these alone. Further columns flag samples
        of other kinds of query, for which the bars must hold too.
        `augment(rows, rng)` gives new (X, y, censored) for rows' positions, which the gradient-trained
        networks see in their place. Each must belong to the same group as the row that it stands for.
        `noise` is the known standard deviation of the values: a number, or shaped like `y`. Noisy rows then
        count for less, and error bars are of the noise-free value.
        """
        options = Options.check(self.get_params(deep=False))
        source = FitArguments.of(X, y, groups, censored, representative, noise)
        read_tolerance(options.tolerance, list(source.outputs))
        previous = getattr(self, "model_", None) if self.warm_start else None
        module = self.network if isinstance(self.network, nn.Module) else None
        if options.network == "module" and module is None:
            raise CaveatError("network must be a name or a torch.nn.Module itself; got 'module'.")
        if options.trained:
            options = options.model_copy(update={"inputs": list(source.frame), "log_target": False})
        table = Prepared.of(source, options)
        if table.outliers:
            warnings.warn(f"Left out: {outlier_advice(table.outliers)}.", CaveatWarning, stacklevel=2)
        if previous is not None:
            table = warm_started(table, previous, options)
        table = weighted(table)
        self.model_ = fit_model(table if augment is None else augmented(table, augment), options, module)
        self.options_ = options
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The mean alone, with no verdict. Raises on a missing input; `estimate` keeps such a row."""
        cells, index = self._read(X)
        estimate = self.model_.estimate(cells, index) if return_std else None
        mean = self.model_.mean(cells) if estimate is None else estimate.distribution.mean
        if len(rows := np.flatnonzero(np.isnan(mean).any(axis=1))[:1]):
            reason = self.model_.estimate(cells.rows(rows), index[rows]).trust_reason[0]
            raise CaveatError(
                f"predict needs finite inputs, not NaN or infinity; in data row {rows[0] + 1}, "
                f"{reason}. estimate keeps such rows."
            )
        if unseen := [name for name, codes in cells.codes.items() if (codes == UNSEEN).any()]:
            message = f"Predictions for categories not seen in training are guesses: see {listing(unseen)}."
            warnings.warn(message, CaveatWarning, stacklevel=2)
        mean = mean[:, 0] if self.model_.flat else mean
        return mean if estimate is None else (mean, estimate.std)

    def estimate(
        self, X: Any, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL, noise: Any = None
    ) -> Estimate:
        """Predictions with error bars and verdicts. The interval at `level` is held to `tolerance`.

        With `noise`, as in `fit`, the bars are of measurements that have it.
        """
        check_level(level)
        cells, index = self._read(X)
        return judge_width(
            self.model_.estimate(cells, index).with_noise(noise), self._tolerance(tolerance), level
        )

    def estimate_function(
        self,
        X: Any,
        function: Function,
        name: str | None = None,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
    ) -> Estimate:
        """Calibrated error bars on a function of each row's targets and number inputs.

        `function` is a formula such as "min(a, b)", or takes a dictionary of columns and works row by row.
        """
        cells, index = self._read(X)
        name = name or (function if isinstance(function, str) else "function")
        estimate = function_of_outputs(self.model_, cells, self.model_.estimate(cells, index), function, name)
        return judge_width(estimate, tolerance, level)

    def estimate_difference(
        self, X: Any, other: Any, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL
    ) -> Estimate:
        """The targets at each row of `X` less those at the same row of `other`; errors partly cancel."""
        (first, index), (second, _) = self._read(X), self._read(other)
        if len(first) != len(second):
            raise CaveatError(
                f"A difference needs two tables of one length; got {len(first)} and {len(second)} rows."
            )
        estimates = self.model_.estimate(first, index), self.model_.estimate(second, index)
        return judge_width(difference_of_rows(self.model_, (first, second), estimates), tolerance, level)

    def predict_members(
        self, X: Any, sites: Sequence[str] | None = None, rate: float | None = None, passes: int | None = None
    ) -> np.ndarray:
        """Each member's own prediction, along a new first axis. Passes follow each other within a network.

        `sites`, `rate` and `passes` try other dropout on the same weights. A rate of 0 switches it off.
        """
        return predict_members(self._fitted, self._read(X)[0], sites, rate, passes)

    def evaluate(
        self, X: Any, y: Any, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL, noise: Any = None
    ) -> pd.DataFrame:
        """Errors, scores and coverage on test rows, for each target and each verdict; `noise` is of `y`."""
        return score(self.estimate(X, tolerance, level, noise), y, level)

    def reach(
        self,
        point: Any,
        along: str | Sequence[str] | None = None,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
    ) -> pd.DataFrame:
        """From one row of inputs, how far each number input can move before the verdict is "unreliable".

        Gives `lower` and `upper` for each input in `along`, NaN if the point itself is unreliable, and why.
        """
        if isinstance(point, Mapping | pd.Series):
            point = pd.DataFrame([point])
        frame = self._fitted.frame([point] if np.ndim(point) == 1 else point)
        if len(frame) != 1:
            raise CaveatError(f"reach starts from one row of inputs; got {len(frame)}.")
        numbers = self.model_.inputs.columns.numbers
        names = [along] if isinstance(along, str) else list(along or numbers)
        if unknown := set(names) - set(numbers):
            raise CaveatError(f"reach follows a number input ({listing(numbers)}); got {unknown.pop()!r}.")
        estimate = partial(self.estimate, tolerance=tolerance, level=level)
        lines = [find_reach(self.model_, frame, name, estimate) for name in names]
        return pd.DataFrame(lines, pd.Index(names, name="input"))

    def suggest(
        self,
        pool: Any,
        n: int = 10,
        *,
        rule: str = "diverse",
        groups: Any = None,
        pending: Any = None,
        random_state: int | None = None,
    ) -> np.ndarray:
        """The positions of the rows of `pool` to simulate next: none simulated, `pending` or repeated.

        `rule` is "diverse", "variance" or "random". With `groups`, `n` whole groups are chosen.
        """
        model, waiting = self._fitted, None if pending is None else self._read(pending)[0]
        seed = self.options_.random_state if random_state is None else random_state
        return choose_from_pool(model, self._read(pool)[0], n, rule, groups, waiting, seed)

    def suggest_within(
        self,
        bounds: Mapping[str, Any],
        n: int = 10,
        *,
        rule: str = "diverse",
        group: str | Sequence[str] | None = None,
        pending: Any = None,
        random_state: int | None = None,
    ) -> pd.DataFrame:
        """The same with no pool. `bounds` gives each input (low, high), (low, high, step) or a list.

        With `group`, `n` settings of those inputs are chosen, each with every combination of the others.
        """
        model, waiting = self._fitted, None if pending is None else self._read(pending)[0]
        seed = self.options_.random_state if random_state is None else random_state
        return choose_within(model, bounds, n, rule, group, waiting, seed)

    def to_torch(self, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL) -> nn.Module:
        """A differentiable module from `inputs_`, in your units, to mean, std, lower, upper and trust."""
        return as_module(self._fitted, self.inputs_, self._tolerance(tolerance), level)

    def export(self, path: PathLike, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL) -> None:
        """Writes the same as one ONNX file."""
        write_graph(path, self._fitted, self.inputs_, self._tolerance(tolerance), level)

    def save(self, path: PathLike) -> None:
        MODEL_FILE.write(path, self.contents_)

    @classmethod
    def of_contents(cls, contents: Contents) -> Self:
        surrogate = cls(**contents.options.model_dump())
        surrogate.model_, surrogate.options_ = contents.model, contents.options
        return surrogate

    @property
    def contents_(self) -> Contents:
        """All that a file holds, for a larger model to store as one of its parts."""
        model = self._fitted
        options = {**self.options_.model_dump(), "device": "cpu"}
        options |= {"tolerance": self.tolerance, "warm_start": self.warm_start}
        return Contents(options=Options.check(options), model=model)

    @property
    def summary_(self) -> Summary:
        """Columns used and left out, rows skipped and held out, held-out error and coverage. Print it."""
        return self._fitted.summary

    @property
    def overview_(self) -> Overview:
        """What the model knows of its training data, in your units."""
        return Overview(self._fitted)

    @property
    def training_curve_(self) -> pd.DataFrame:
        """RMS errors by step, in units of the targets' spread. Empty if no network was trained by steps."""
        curve = self._fitted.ensemble.curve
        return pd.DataFrame([] if curve is None else curve, columns=CURVE_COLUMNS)

    @property
    def dropout_sites_(self) -> list[str]:
        """Where dropout can act in the fitted network. The default's blend has none."""
        return dropout_sites(self._fitted)

    @property
    def targets_(self) -> list[str]:
        return self._fitted.targets.names

    @property
    def inputs_(self) -> list[str]:
        """The columns that a prediction needs, in training order."""
        return [name for name in self._fitted.columns if name in self.model_.inputs.columns.needed]

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._fitted.named:
            raise AttributeError("The inputs had no names.")
        return np.array(self.model_.columns, dtype=object)

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _repr_html_(self) -> str:
        return self.summary_._repr_html_() if hasattr(self, "model_") else estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """Notebooks prefer this to `_repr_html_`, and scikit-learn's base class has its own."""
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.string = True
        return tags

    def _tolerance(self, tolerance: Tolerance) -> Tolerance:
        return self.tolerance if tolerance is None else tolerance

    def _read(self, X: Any) -> tuple[Cells, pd.Index]:
        if (cells := self._fitted.read_plain(X)) is not None:
            return cells, pd.RangeIndex(len(cells))
        frame = self._fitted.frame(X)
        return Cells.read(frame, self.model_.inputs.columns), frame.index


def load(path: PathLike, network: nn.Module | None = None) -> Surrogate:
    """Opens a file written by `Surrogate.save`. No code in it can run.

    So a model of your own module needs that again as `network`; its weights do not matter.
    """
    contents = MODEL_FILE.read(path)
    stored = contents.model.ensemble.networks[0]
    if isinstance(stored, Custom):
        if not isinstance(network, nn.Module):
            raise CaveatError(
                f"{path} holds the weights of your own module. Open it in Python, by "
                "caveat.load(path, network=module)."
            )
        stored.bind(network)
    elif network is not None:
        raise CaveatError(f"network is for a model of your own module; got {path}, which has its own.")
    surrogate = Surrogate.of_contents(contents)
    surrogate.network = surrogate.network if network is None else network
    return surrogate
