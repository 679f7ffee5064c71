"""The paper's protocol: train, search on the validation rows, then let every method answer the test rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.io.progress import Advance, stage
from caveat.methods.published import search
from caveat.methods.published.architecture import USUAL_DROPOUT
from caveat.methods.recipe import DROPPED, Measure
from caveat.model.augmentation import Augment
from caveat.studies.comparison.bars import against_error, estimate_bars, member_bars, with_gaussian_intervals
from caveat.studies.comparison.result import DEFAULT, Comparison
from caveat.studies.comparison.split import Split
from caveat.studies.saved import Fit, fit_once, table_once
from caveat.surrogate import Surrogate

MEASURES: dict[Measure, str] = {"pearson": "best Pearson", "rmse": "best RMSE"}
PLAIN_FRACTION = 0.9
"""Of the training groups; the others tell the plain network when to stop."""
SHOWN_ROWS, SHOWN_PASSES = 300, 512


@dataclass(frozen=True)
class Contest:
    folder: Path
    split: Split
    augment: Augment | None
    of_table: dict[str, Any]
    of_network: dict[str, Any]
    members: int
    passes: int
    search_rows: int
    error: str

    def run(self, also: Sequence[str]) -> Comparison:
        plain = self._fit("dropout", fraction=PLAIN_FRACTION, passes=self.passes)
        rows = self.split.scored()
        x = self.split.source.frame.iloc[rows.index].set_axis(rows.index)
        rows["plain"] = plain.model.predict_members(x, rate=0)[0]
        validation = rows[rows.part == "validation"].sample(frac=1, random_state=0)
        if np.isnan(against_error(validation.assign(sigma=1, mean=1), validation, self.error)[1]).all():
            raise CaveatError(
                "A relative error needs targets other than zero; got none in the validation rows."
            )
        landscape, chosen, searching = self._search(plain.model, x, validation)
        # As in the paper, the bagged networks are built and trained like the plain one, dropout included.
        bagged = self._fit("mixed", members=self.members, passes=2)
        tuned: dict[str, dict[str, Any]] = {
            line.measure: {"sites": list(line.sites), "rate": line.rate, "passes": self.passes}
            for line in chosen.itertuples()
        }
        drawn: dict[str, tuple[Fit, dict[str, Any]]] = {
            "dropout (baseline)": (plain, {"passes": self.passes}),
            **{f"dropout ({measure})": (plain, dropout) for measure, dropout in tuned.items()},
            "bagging": (bagged, {"rate": 0}),
            **{f"mixed ({measure})": (bagged, dropout) for measure, dropout in tuned.items()},
        }
        fits = {name: fit for name, (fit, _) in drawn.items()} | {name: self._fit(name) for name in also}
        fits[DEFAULT] = fit_once(
            self.folder, "default", Surrogate(**self.of_table), *self.split.training(), self.augment
        )

        def answer(name: str, advance: Advance) -> pd.DataFrame:
            if name not in drawn:
                return estimate_bars(fits[name].model, x)
            return with_gaussian_intervals(member_bars(fits[name].model, x, advance, **drawn[name][1]))

        bars, costs = {}, []
        for name, fit in fits.items():
            bars[name], seconds = self._table(f"bars of {name}", partial(answer, name))
            spent = {"training (s)": fit.cost.seconds, "search (s)": searching * ("best" in name)}
            costs.append({"method": name, **spent, "µs a row": 1e6 * seconds / len(x)})
        shown: dict[str, Any] = tuned[MEASURES["pearson"]] | {"passes": SHOWN_PASSES}
        passes = plain.model.predict_members(x.loc[validation.index[:SHOWN_ROWS]], **shown)
        importance = fits[DEFAULT].model.summary_.importance
        inputs = x[sorted(importance, key=importance.__getitem__, reverse=True)]
        inputs = inputs.join(x.drop(columns=list(inputs)))
        facts = self._facts(plain.model, fits[DEFAULT].model)
        return Comparison(
            self.split.target,
            self.error,
            rows,
            inputs,
            bars,
            landscape,
            chosen,
            pd.DataFrame(costs),
            passes,
            facts,
        )

    def _fit(self, method: str, **options: Any) -> Fit:
        network: dict[str, Any] = self.of_network | ({"depth": None} if method == "laplace" else {})
        if method in DROPPED and network.get("dropout_rate") == 0:
            options["prediction_rate"] = USUAL_DROPOUT
        model = Surrogate(method, calibrate=False, **self.of_table, **network, **options)
        return fit_once(self.folder, method, model, *self.split.training(), self.augment)

    def _table(self, name: str, compute: Callable[[Advance], pd.DataFrame]) -> tuple[pd.DataFrame, float]:
        with stage(name.capitalize(), self.of_table["progress"]) as advance:
            table, cost = table_once(self.folder, name, partial(compute, advance))
        return table, cost.seconds

    def _search(
        self, model: Surrogate, x: pd.DataFrame, validation: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame, float]:
        def scorer(rows: pd.DataFrame, passes: int) -> search.Scorer:
            inputs = x.loc[rows.index]

            def score(sites: list[str], rate: float) -> dict[str, float]:
                bars = member_bars(model, inputs, sites=sites, rate=rate, passes=passes)
                return search.agreement(*against_error(bars, rows, self.error))

            return score

        def choose(_: Advance) -> pd.DataFrame:
            full = scorer(validation, self.passes)
            lines = [(name, *search.best(landscape, measure, full)) for measure, name in MEASURES.items()]
            return pd.DataFrame(lines, columns=["measure", "sites", "rate"])

        rough = scorer(validation.head(self.search_rows), min(search.SEARCH_PASSES, self.passes))
        landscape, first = self._table("dropout search", partial(search.search, model.dropout_sites_, rough))
        chosen, second = self._table("finalists", choose)
        return landscape, chosen, first + second

    def _facts(self, plain: Surrogate, default: Surrogate) -> dict[str, str]:
        split, summary = self.split, default.summary_
        facts = {
            f"{part.capitalize()} set": f"{(split.part == part).sum():,} rows in "
            f"{len(np.unique(split.groups[split.part == part])):,} groups"
            for part in ("training", "validation", "test")
        }
        facts["Groups"] = summary.grouped_by or "rows with equal inputs"
        if summary.configuration:
            facts["Groups"] += (
                f". Rows share configurations of {', '.join(summary.configuration)}, so these scores are not "
                "for new ones; name a group for that"
            )
        return facts | {
            "Baseline": next(iter(plain.summary_.targets[0].blend)),
            "Dropout sites": ", ".join(plain.dropout_sites_),
            "B × T": f"{self.members} × {self.passes}",
        }
