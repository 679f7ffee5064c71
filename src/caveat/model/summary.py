"""What a fit did and how well it does, for people to read."""

from html import escape
from typing import Literal

import pandas as pd

from caveat.io.frames import listing
from caveat.io.records import Record

MAX_TARGET_LINES = 12
MAX_BLIND_SPOTS = 4
GROUPS_FOR_90_PERCENT = 9


class TargetSummary(Record):
    name: str
    failed: int
    """Rows with no value."""
    censored: int
    group_count: int
    """How many independent rows or groups its calibration rests on."""
    log: bool
    rmse: float | None
    """On held-out rows, like `r2` and `coverage`; None if every one is a lower bound."""
    r2: float | None
    coverage: float | None
    """Of the 90 % interval."""
    blend: dict[str, float]


class CategorySummary(Record):
    """One target's held-out figures in one category."""

    target: str
    input: str
    label: str
    rows: int
    rmse: float
    coverage: float


class SceneSummary(Record):
    """One rehearsal: members were trained without a part of an input's range, then asked about it."""

    input: str
    removed: Literal["lowest", "highest", "middle"]
    rows: int
    error_inside: list[float | None]
    """For each target, the RMS error in units of its spread, on rows held out at random."""
    error_outside: list[float | None]
    """The same on the removed rows."""


class Summary(Record):
    rows: int
    skipped: int
    """Rows with no target at all."""
    inputs: list[str]
    features: list[str]
    left_out: dict[str, str]
    importance: dict[str, float]
    grouped_by: str | None
    group_count: int
    held_out_rows: int
    configuration: list[str]
    configurations: int
    rehearsed: list[str]
    outliers: list[str]
    """Values that were left out, as codes for a failed run or as far from the rest of their column."""
    limits: list[str]
    """Of each target that has any, and whether they were given or found."""
    known_noise: list[str]
    """The targets for which it was given."""
    clusters: int
    """How many clusters or paths the rows come in, where those are too few to be the folds' groups."""
    clustered_folds: bool
    blind_spots: list[str]
    """What the design cannot show."""
    failing: list[str]
    """Where runs fail."""
    categories: list[CategorySummary]
    targets: list[TargetSummary]
    scenes: list[SceneSummary]

    def __str__(self) -> str:
        facts = [f"{title:<10} {text}" for title, text in self.facts().items()]
        table, note = self._shortened()
        lines = [*facts, "", table.to_string(index=False)] + [note] * bool(note)
        if self.categories:
            lines += ["", self.category_table(MAX_TARGET_LINES).to_string(index=False)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        facts = "".join(
            f'<tr><th>{title}</th><td style="text-align: left">{escape(text)}</td></tr>'
            for title, text in self.facts().items()
        )
        table, note = self._shortened()
        categories = self.category_table(MAX_TARGET_LINES).to_html(index=False, border=0) * bool(
            self.categories
        )
        # Without these classes, a notebook would set the text between two dollars as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{facts}</table>'
            f"{table.to_html(index=False, border=0)}{note}{categories}</div>"
        )

    def facts(self) -> dict[str, str]:
        """What was used, left out, held out and rehearsed, and what to check."""
        skipped = f"; {self.skipped:,} skipped, with no target value" if self.skipped else ""
        lines = {"Rows": f"{self.rows - self.skipped:,} used{skipped}", "Inputs": listing(self.inputs)}
        if self.features:
            lines["Features"] = listing(self.features)
        if self.left_out:
            lines["Left out"] = listing([f"{name} ({reason})" for name, reason in self.left_out.items()])
        if self.limits:
            lines["Limits"] = listing(self.limits)
        if self.known_noise:
            lines["Noise"] = (
                f"known for {listing(self.known_noise)}. Bars are of the noise-free value; "
                "the figures below count the rows' noise too"
            )
        lines["Held out"] = f"{self.held_out_rows:,} rows, in folds {self._grouping()}"
        if self.configuration:
            lines["Found"] = (
                f"{self.configurations:,} configurations of {listing(self.configuration)} that rows share. "
                "The figures below are for new rows of those; name a group to fit for new configurations"
            )
        if self.clusters:
            lines["Found"] = f"{self.clusters} clusters or paths. The figures below are for rows within them"
        if self.blind_spots:
            lines["Design"] = "; ".join(self.blind_spots[:MAX_BLIND_SPOTS]) + "; and more" * (
                len(self.blind_spots) > MAX_BLIND_SPOTS
            )
        if self.failing:
            lines["Failures"] = "; ".join(self.failing) + ". Rows there are unreliable"
        lines["Rehearsed"] = f"extrapolation in {listing(self.rehearsed)}" if self.rehearsed else "nothing"
        if self.outliers:
            lines["Outliers"] = outlier_advice(self.outliers)
        if (fewest := min(target.group_count for target in self.targets)) < GROUPS_FOR_90_PERCENT:
            lines["Too few"] = f"{fewest} independent rows or groups give an infinite 90 % interval"
        return lines

    def _grouping(self) -> str:
        if self.grouped_by is not None:
            return f"that keep each of the {self.group_count:,} groups of {self.grouped_by} whole"
        if self.clustered_folds:
            return f"that keep each of {self.group_count:,} clusters, or stretches of a path, whole"
        if self.group_count < self.rows - self.skipped:
            return f"that keep equal inputs together ({self.group_count:,} distinct)"
        return "of single rows"

    def table(self) -> pd.DataFrame:
        """A line of text for each target."""
        table = pd.DataFrame(
            {
                "target": target.name + " (log scale)" * target.log,
                "held-out RMSE": _formatted(target.rmse, ".3g"),
                "R²": _formatted(target.r2, ".4f"),
                "90 % coverage": _formatted(target.coverage, ".1%"),
                "failed": target.failed,
                "lower bounds": target.censored,
                "model": ", ".join(f"{weight:.0%} {label}" for label, weight in target.blend.items()),
            }
            for target in self.targets
        )
        return table.drop(columns=[name for name in ("failed", "lower bounds") if not table[name].any()])

    def category_table(self, most: int | None = None) -> pd.DataFrame:
        """A line of text for each target in each category. Of too many, those that are covered least."""
        shown = sorted(self.categories, key=lambda each: (each.coverage - 0.9) * each.rows**0.5)[:most]
        return pd.DataFrame(
            {
                "target": each.target,
                "category": f"{each.input} = {each.label}",
                "rows": each.rows,
                "held-out RMSE": _formatted(each.rmse, ".3g"),
                "90 % coverage": _formatted(each.coverage, ".1%"),
            }
            for each in (shown if len(shown) < len(self.categories) else self.categories)
        )

    def _shortened(self) -> tuple[pd.DataFrame, str]:
        if len(self.targets) <= MAX_TARGET_LINES:
            return self.table(), ""
        worst = sorted(range(len(self.targets)), key=lambda place: self.targets[place].r2 or 0.0)
        note = f"(the {MAX_TARGET_LINES} of {len(self.targets)} targets with the lowest R²)"
        return self.table().iloc[worst[:MAX_TARGET_LINES]], note


def outlier_advice(outliers: list[str]) -> str:
    return (
        f"{listing(outliers, 4)}, far from all other values. Mark a failed run's code with --missing CODE "
        "(missing= in read_table), or learn from such values with --keep-outliers (keep_outliers=True)"
    )


def _formatted(value: float | None, spec: str) -> str:
    return "–" if value is None else format(value, spec)
