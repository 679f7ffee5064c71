"""Checks what a user asks an aperture model about."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.study.columns import COLUMNS
from caveat.aperture.surrogate.data import EMITTANCES, LARGEST_EMITTANCE, whole_if_label
from caveat.errors import CaveatError
from caveat.io import find_column, listing, refuse_cells, to_numbers

MAX_TURNS = 10**12
NO_SETTING = re.compile(r"(da|trust|tracked)(_.*)?|predicted|lower|unnamed.*", re.IGNORECASE)
"""The columns of earlier answers, and the index that pandas writes."""


def read_settings(given: Any, needed: Sequence[str], defaults: Mapping[str, float]) -> pd.DataFrame:
    """The needed settings as numbers, then any seed and emittances. `config` is kept as a label."""
    given = _as_table(given)
    if given.empty:
        raise CaveatError("A prediction needs a row of settings; got none.")
    present = {str(name).strip().casefold(): name for name in given}
    table = pd.DataFrame(index=range(len(given)))
    if "config" in present:
        table["config"] = given[present["config"]].to_numpy()
    for name in dict.fromkeys([*needed, *(name for name in ("seed", *EMITTANCES) if name in present)]):
        if name in defaults and name.casefold() not in present:
            table[name] = defaults[name]
            continue
        column = given[find_column(given, name, needed)]
        values = to_numbers(column)
        if name == "seed":
            refuse_cells(
                column, np.isnan(values) & column.notna().to_numpy(), "A seed must be a number, or empty"
            )
        table[name] = whole_if_label(name, values)
    check_columns(given, needed)
    return table


def check_columns(given: pd.DataFrame, inputs: Sequence[str]) -> None:
    """Passing over a setting would answer another question. A scan's other columns are no settings."""
    allowed = {name.strip().casefold() for name in (*inputs, "seed", *COLUMNS)}
    # A model without beams calls its only one 0, and its users call it 1.
    if "beam" in given and given["beam"].isin([0, 1]).all():
        allowed.add("beam")
    named = [str(name) for name in given if not NO_SETTING.fullmatch(str(name))]
    if unknown := [name for name in named if name.strip().casefold() not in allowed]:
        raise CaveatError(
            f"Each column must be a setting that the model learned ({listing(list(inputs))}); "
            f"got {listing(unknown)}, whose effect it does not know. Leave that out."
        )


def _as_table(given: Any) -> pd.DataFrame:
    if isinstance(given, Mapping | pd.Series):
        try:
            columns = np.broadcast_arrays(*dict(given).values())
        except ValueError:
            raise CaveatError("Settings must be single values, or lists of one length; got others.") from None
        return pd.DataFrame({name: each.ravel() for name, each in zip(dict(given), columns, strict=True)})
    if isinstance(given, list) and all(isinstance(each, Mapping) for each in given):
        return pd.DataFrame(given)
    if not isinstance(given, pd.DataFrame):
        raise CaveatError(
            f"Settings need names, as in a data frame or a dictionary; got {type(given).__name__}."
        )
    return given


def read_turns(turns: int | Sequence[int] | np.ndarray, least: float, most: float) -> np.ndarray:
    values, most = np.atleast_1d(np.asarray(turns, float)), min(most, MAX_TURNS)
    valid = (values >= least) & (values <= most) & (values == values.round())
    if values.ndim != 1 or not values.size or not valid.all():
        wrong = f"{values[~valid][0]:g}" if not valid.all() else "none"
        raise CaveatError(f"turns must be whole numbers from {least:,} to {most:,.0f}; got {wrong}.")
    return values.astype(np.int64)


def read_emittances(
    table: pd.DataFrame, given: float | Sequence[float] | None, nominal: float | None
) -> np.ndarray:
    """(rows, 2), in metres."""
    columns = [name for name in EMITTANCES if name in table]
    if len(columns) == 1 or (columns and given is not None) or (given is not None and np.size(given) > 2):
        raise CaveatError(
            "Give the emittance once: as one or two values, or as both columns emittance_x and emittance_y."
        )
    if not columns and given is None and nominal is None:
        raise CaveatError("This model learned many emittances, and needs one to predict for; got none.")
    values = table[columns].to_numpy() if columns else np.asarray(nominal if given is None else given, float)
    if (wrong := ~((values > 0) & (values < LARGEST_EMITTANCE))).any():
        raise CaveatError(f"An emittance must be in metres, such as 2.5e-6; got {values[wrong][0]:g}.")
    return np.broadcast_to(values, (len(table), 2))
