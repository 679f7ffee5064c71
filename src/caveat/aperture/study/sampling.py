"""Chooses a study's configurations: on its grid, at random, by Sobol points, or from a table."""

from itertools import product
from math import prod

import numpy as np
import pandas as pd

from caveat.aperture.study.file import PER_CONFIGURATION, Study
from caveat.aperture.study.ranges import Range
from caveat.aperture.study.sections import MOST_CONFIGURATIONS
from caveat.errors import CaveatError

Space = dict[str, Range | list[float]]
WHOLE = ("config", "beam", "seed", "turns")


def configurations(study: Study, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row each: `config`, the study's parameters, `turns` and `shift`. `table` replaces the sampling."""
    plan, random = study.configurations, np.random.default_rng(study.configurations.random_seed)
    if table is None and plan.table:
        from caveat.io import read_table

        table = read_table(plan.table)
    given = _sample(study, random) if table is None else pd.DataFrame(table)
    chosen = complete(study, given)
    if plan.long_turns and "turns" not in given:
        if plan.long_turns <= study.scan.turns:
            raise CaveatError(
                f"long_turns must exceed scan.turns, {study.scan.turns}; got {plan.long_turns}."
            )
        longer = random.permutation(len(chosen))[: max(1, round(plan.long_share * len(chosen)))]
        chosen.loc[longer, "turns"] = plan.long_turns
    return chosen


def complete(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Checks a table of configurations, and adds the columns on which the study leaves no choice."""
    space = study.space | {name: [getattr(study.scan, name)] for name in PER_CONFIGURATION}
    columns = ["config", *space]
    if table.columns.has_duplicates or (unknown := [name for name in table.columns if name not in columns]):
        wrong = list(table.columns[table.columns.duplicated()]) or unknown
        raise CaveatError(f"A configuration may have each of {', '.join(columns)} once; got {wrong[0]!r}.")
    if not 0 < len(table) <= MOST_CONFIGURATIONS:
        raise CaveatError(
            f"A scan must have 1 to {MOST_CONFIGURATIONS:,} configurations; got {len(table):,}."
        )
    fixed = {name: each[0] for name, each in space.items() if isinstance(each, list) and len(each) == 1}
    defaults = fixed | {"config": np.arange(1, len(table) + 1)}
    if missing := [name for name in columns if name not in table and name not in defaults]:
        raise CaveatError(
            f"A configuration must give all that the study varies; got no {', '.join(missing)}."
        )
    given = table.reset_index(drop=True).assign(**{k: v for k, v in defaults.items() if k not in table})[
        columns
    ]
    numbers = given.apply(pd.to_numeric, errors="coerce").astype(float)
    for name, column in numbers.items():
        valid, kind = np.isfinite(column), "a number"
        if name in WHOLE:
            valid &= (column == column.round()) & column.between(int(name == "turns"), 1e9)
            kind = f"a whole number from {int(name == 'turns')} to 10⁹"
        if not valid.all():
            row = valid.idxmin()
            raise CaveatError(f"{name} must be {kind}; got {given.at[row, name]!s} in row {row + 1}.")
    for name in ("beam", "seed"):
        for value in numbers[name].unique():
            study.check_label(name, value)
    if (again := numbers["config"].duplicated()).any():
        raise CaveatError(f"Each config must differ; got {numbers['config'][again].iloc[0]:g} again.")
    return numbers.astype(dict.fromkeys(WHOLE, "int64"))


def _sample(study: Study, random: np.random.Generator) -> pd.DataFrame:
    plan, space = study.configurations, study.space
    if not plan.seeds_per_setting:
        return _points(space, plan.sampling, plan.count, random)
    beams, seeds = np.array(space.pop("beam")), np.array(space.pop("seed"))
    if plan.seeds_per_setting > len(seeds):
        raise CaveatError(f"seeds_per_setting must be at most {len(seeds)}; got {plan.seeds_per_setting}.")
    each = plan.seeds_per_setting * len(beams)
    if plan.count and plan.count % each:
        raise CaveatError(f"count must be a multiple of {each}, the seeds times the beams; got {plan.count}.")
    settings = _points(
        space, plan.sampling, plan.count and plan.count // each, random, MOST_CONFIGURATIONS // each
    )
    drawn = (random.choice(seeds, plan.seeds_per_setting, replace=False) for _ in settings.index)
    seed, beam = np.array([pair for chosen in drawn for pair in product(chosen, beams)]).T
    return settings.loc[settings.index.repeat(each)].assign(beam=beam, seed=seed)


def _points(
    space: Space,
    sampling: str,
    count: int | None,
    random: np.random.Generator,
    most: int = MOST_CONFIGURATIONS,
) -> pd.DataFrame:
    if sampling == "grid" or count is None:
        return _grid(space, count, random, most)
    if sampling == "sobol":
        # Slow to import, and every worker loads this module.
        from scipy.stats import qmc

        # The first points of a power of two are what asking for `count` would give, without SciPy's warning.
        shares = qmc.Sobol(len(space), seed=random).random_base2((count - 1).bit_length())[:count]
    else:
        shares = random.random((count, len(space)))
    points = pd.DataFrame(index=range(count))
    for (name, each), share in zip(space.items(), shares.T, strict=True):
        if isinstance(each, Range):
            points[name] = each.low + share * (each.high - each.low)
        else:
            points[name] = np.array(each)[(share * len(each)).astype(int)]
    return points


def _grid(space: Space, count: int | None, random: np.random.Generator, most: int) -> pd.DataFrame:
    """The whole grid, or `count` different points of it."""
    for name, each in space.items():
        if isinstance(each, Range) and each.step is None:
            raise CaveatError(f"sampling = 'grid' needs a step for {name}; got none.")
    axes = {
        name: np.array(each.values() if isinstance(each, Range) else each) for name, each in space.items()
    }
    size = prod(map(len, axes.values()))
    if size > (2**62 if count else most):
        raise CaveatError(f"The grid has {size:,} points. Fix more parameters, or give configurations.count.")
    if count and count > size:
        raise CaveatError(f"count must be at most the grid's {size:,} points; got {count:,}.")
    cells = random.choice(size, count, replace=False) if count else np.arange(size)
    points = pd.DataFrame(index=range(len(cells)))
    for name, axis in reversed(axes.items()):
        cells, position = np.divmod(cells, len(axis))
        points[name] = axis[position]
    return points
