"""Runs a comparison into a folder, from which it resumes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from caveat.errors import CaveatError
from caveat.io.files import PathLike
from caveat.io.folders import work_folder
from caveat.io.frames import find_column, listing
from caveat.io.writing import write_table
from caveat.methods.published.search import SEARCH_ROWS
from caveat.model.arguments import FitArguments
from caveat.model.augmentation import Augment
from caveat.options import Options
from caveat.report.page import Page
from caveat.studies.comparison.contest import Contest
from caveat.studies.comparison.page import add_comparison
from caveat.studies.comparison.result import Comparison
from caveat.studies.comparison.scores import ERRORS
from caveat.studies.comparison.split import Split
from caveat.studies.saved import fingerprint
from caveat.surrogate import Surrogate

FORMAT_VERSION = 1
OF_TABLE = (
    "features",
    "baseline",
    "inputs",
    "categorical",
    "log_target",
    "limits",
    "keep_outliers",
    "device",
)
OF_NETWORK = (
    "network",
    "width",
    "depth",
    "steps",
    "epochs",
    "batch_size",
    "learning_rate",
    "anneal",
    "optimizer",
    "loss",
    "dropout_rate",
)
FURTHER_METHODS = ("bootstrap", "epochs", "laplace", "constant")
SIX_SITE_DEPTH = 5


def compare(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    output: PathLike,
    censored: Any = None,
    representative: Any = None,
    augment: Augment | None = None,
    members: int = 32,
    passes: int = 128,
    search_rows: int = SEARCH_ROWS,
    error: str = "absolute",
    by: str | None = None,
    also: Sequence[str] = (),
    random_state: int = 0,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Scores the paper's error bars and the default on test rows, and writes tables and a report.

    `members` and `passes` are the paper's B and T. The search has `search_rows` validation rows, and
    goes by the "absolute" or "relative" `error`.
    `by` is the input that errors are grouped by in a plot. `also` names further raw methods.
    `options` are those of `Surrogate` for the table, and for the paper's network. `censored`,
    `representative` and `augment` are those of its `fit`; only representative rows are scored.
    """
    if unknown := [name for name in options if name not in (*OF_TABLE, *OF_NETWORK)]:
        raise CaveatError(
            f"compare takes the options {', '.join(OF_TABLE + OF_NETWORK)}; got {unknown[0]!r}."
        )
    if options.get("network") in ("gp", "small"):
        raise CaveatError(f"compare needs a network with dropout sites; got {options['network']!r}.")
    if search_rows < 2:
        raise CaveatError(f"search_rows must be 2 or more; got {search_rows}.")
    if error not in ERRORS:
        raise CaveatError(f"error must be absolute or relative; got {error!r}.")
    if unknown := [name for name in also if name not in FURTHER_METHODS]:
        raise CaveatError(f"also takes {listing(FURTHER_METHODS)}; got {unknown[0]!r}.")
    of_table = {name: value for name, value in options.items() if name in OF_TABLE}
    of_table |= {"random_state": random_state, "progress": progress}
    of_network = {name: value for name, value in options.items() if name in OF_NETWORK}
    if options.get("network", "auto") in ("auto", "mlp", "relu") and not isinstance(
        options.get("width"), list | tuple
    ):
        of_network["depth"] = options.get("depth") or SIX_SITE_DEPTH
    mixed = Surrogate("mixed", members=members, passes=passes, **of_table, **of_network)
    checked = Options.check(mixed.get_params(deep=False))

    split = Split.of(FitArguments.of(X, y, groups, censored, representative), checked)
    by = None if by is None else find_column(split.source.frame, by)
    settings = {
        "comparison": FORMAT_VERSION,
        "data": fingerprint(
            split.source.frame,
            pd.DataFrame({"y": split.y, "exact": split.exact, "part": split.part, "group": split.groups}),
        ),
        "error": error,
        "search_rows": search_rows,
        "module": None if isinstance(mixed.network, str) else repr(mixed.network),
        **checked.model_dump(exclude={"progress", "device"}, exclude_defaults=True),
    }
    with work_folder(output, settings) as folder:
        comparison = Contest(
            folder / "steps", split, augment, of_table, of_network, members, passes, search_rows, error
        ).run(also)
        write_results(comparison, folder, by)
    return comparison


def write_results(comparison: Comparison, folder: Path, by: str | None) -> None:
    write_table(comparison.table1, folder / "table1.csv")
    write_table(comparison.table2, folder / "table2.csv")
    write_table(
        comparison.landscape.assign(sites=comparison.landscape.sites.map(" + ".join)), folder / "search.csv"
    )
    page = Page(f"Which error bar to believe for {comparison.target}")
    add_comparison(page, comparison, by)
    page.save(folder / "report.html")
