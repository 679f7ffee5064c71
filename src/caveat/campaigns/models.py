"""A campaign's two models: the one that chooses, and the one that is handed over."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from caveat._util.numbers import root_mean_square
from caveat.campaigns.ledger import CHECK, INITIAL, QUERY, START, WAITING, Ledger
from caveat.campaigns.plan import unknown_key
from caveat.campaigns.points import Origin, Pool, table_digest
from caveat.errors import CaveatWarning
from caveat.estimate import DEFAULT_LEVEL
from caveat.io.frames import find_columns
from caveat.options import Options
from caveat.surrogate import Surrogate, load

WORKING, FINAL, STAMPS = "working.caveat", "model.caveat", "models.json"
CALIBRATING = [
    ([CHECK], 20),
    ([CHECK, INITIAL], 10),
    ([CHECK, INITIAL, START], 10),
    ([CHECK, INITIAL, START, QUERY], 3),
]
"""The first of these sets that has so many rows calibrates the final model."""
RESERVED = ("warm_start", "progress", "trained")


def fit_options(origin: Origin, targets: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """The user's, checked before any simulation is spent, with what the bounds say of each input."""
    known = [name for name in Surrogate().get_params() if name not in RESERVED]
    for name in options:
        if name not in known:
            raise unknown_key(name, known, "surrogate.")
    checked = Options.check(Surrogate(**options).get_params())
    checked.limits_of(targets)
    labels = find_columns(origin.names, checked.categorical or [])
    # A pool may hold labels, which the fit should leave out. Bounds hold only inputs.
    if isinstance(origin, Pool):
        return options
    return {"inputs": origin.names, **options, "categorical": list(dict.fromkeys(origin.labels + labels))}


class Models:
    """Each is fitted only when its rows or its options have changed, and then from the working weights."""

    def __init__(self, ledger: Ledger, options: Mapping[str, Any], progress: bool) -> None:
        self.ledger, self.options, self.progress = ledger, options, progress

    def working(self, table: pd.DataFrame) -> Surrogate:
        """It never sees the check rows. So they test it, and no choice depends on them."""
        rows = _learned(table)
        return self._fitted(WORKING, rows, None, rehearse=False)

    def final(self, table: pd.DataFrame) -> Surrogate:
        """It learns from every row, and the random ones calibrate it."""
        rows = pd.concat([_learned(table), checks(table)])
        for origins, fewest in CALIBRATING:
            if rows[self.ledger.targets][drawn := rows.origin.isin(origins)].count().min() >= fewest:
                return self._fitted(FINAL, rows, drawn.to_numpy())
        return self._fitted(FINAL, rows, None)

    def _fitted(
        self, name: str, rows: pd.DataFrame, representative: np.ndarray | None, **changes: Any
    ) -> Surrogate:
        ledger, stamps = self.ledger, self.ledger.read(STAMPS, {})
        x, y = rows[ledger.inputs], rows[ledger.targets]
        settings = json.dumps(dict(self.options), sort_keys=True, default=repr)
        stamp = hashlib.sha256(f"{table_digest(x)} {table_digest(y)} {settings}".encode()).hexdigest()
        if stamps.get(name) == stamp and (ledger.folder / name).exists():
            return self._load(name)
        asked = (rows.origin == QUERY).to_numpy()
        # The model learns to trust the region of the queries, which may be harder than any random row's.
        if representative is not None and (asked & ~representative).any() and y[asked].count().min() >= 3:
            representative = np.column_stack([representative, asked])
        model = self._fit(rows, representative, **changes).set_params(warm_start=False)
        ledger.write(STAMPS, stamps | {name: None})
        model.save(ledger.folder / name)
        ledger.write(STAMPS, stamps | {name: stamp})
        return model

    def _fit(self, rows: pd.DataFrame, representative: np.ndarray | None, **changes: Any) -> Surrogate:
        ledger = self.ledger
        model = Surrogate(**{**self.options, **changes}, warm_start=True, progress=self.progress)
        if WORKING in ledger.read(STAMPS, {}) and (ledger.folder / WORKING).exists():
            model = self._load(WORKING).set_params(**model.get_params(deep=False))
        with warnings.catch_warnings():
            # A run that was tried again has joined the earlier rows, which is no mistake of the user's.
            warnings.filterwarnings("ignore", "This fit starts afresh", CaveatWarning)
            y = rows[ledger.targets].squeeze(axis=1)
            return model.fit(rows[ledger.inputs], y, representative=representative)

    def _load(self, name: str) -> Surrogate:
        network = self.options.get("network")
        return load(self.ledger.folder / name, None if isinstance(network, str) else network)


def checks(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table.origin == CHECK) & (table.status != WAITING)]


def _learned(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table.origin != CHECK) & (table.status != WAITING)]


def measure(model: Surrogate, rows: pd.DataFrame, inputs: list[str]) -> list[dict[str, Any]]:
    """The error of each target that has two values or more among the `rows`."""
    estimate = model.estimate(rows[inputs])
    truth = rows[model.targets_].to_numpy()
    errors, (lower, upper) = estimate.mean.reshape(truth.shape) - truth, estimate.bounds(DEFAULT_LEVEL)
    covered, lines = (lower <= truth) & (truth <= upper), []
    for j, target in enumerate(model.targets_):
        if (count := int((known := np.isfinite(errors[:, j])).sum())) < 2:
            continue
        rmse = root_mean_square(errors[known, j])
        # The standard error of the mean square, carried through the square root.
        spread = np.std((errors[known, j] / (rmse or 1.0)) ** 2, ddof=1) / count**0.5 * rmse / 2
        lines.append(
            {
                "target": target,
                "rmse": rmse,
                "rmse_error": spread,
                "coverage": covered[known, j].mean(),
                "checks": count,
            }
        )
    return lines
