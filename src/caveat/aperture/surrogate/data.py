"""Tracked apertures as one array, by configuration, threshold, angle and turn bin."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from caveat.aperture.scans.results import Scan
from caveat.errors import CaveatError
from caveat.io import PathLike, find_column, listing, read_table, refuse_cells, to_numbers

LABELS = ("beam", "seed")
TUNES = ("qx", "qy")
EMITTANCES = ["emittance_x", "emittance_y"]
OF_RAY = ("threshold", "angle", "turns", "da", "censored")
NO_SETTINGS = ("config", "shift", *OF_RAY)
PAPER_FEATURES = ("alpha_max_", "beta_max_", "phase_advance_", "dqx_d", "dqy_d", "d2q")
"""How their names begin."""
EMITTANCE = "geometric_emittance"
OPTICS = (*PAPER_FEATURES, EMITTANCE)
NOMINAL_EMITTANCE = 2.5e-6
LARGEST_EMITTANCE = 0.01
ONLY_THRESHOLD = "limit"
CONFIGURATIONS_AT_ONCE = 200
MAX_CELLS = 500_000_000

type Origin = Scan | pd.DataFrame | PathLike


@dataclass(frozen=True)
class ApertureData:
    settings: pd.DataFrame
    """A row for each configuration, like `optics` and `representative`."""
    optics: pd.DataFrame
    representative: np.ndarray
    """False for a configuration that active learning chose."""
    thresholds: list[str]
    """The last is the lattice's own limit."""
    angles: np.ndarray
    turns: np.ndarray
    da: np.ndarray
    """(configurations, thresholds, angles, turns) in σ; NaN beyond a configuration's own turns."""
    censored: np.ndarray
    emittance: float
    """Normalised, in metres: the one that σ refers to."""

    @classmethod
    def read(cls, *sources: Origin, chosen: Sequence[Origin] = ()) -> ApertureData:
        """Each source is a scan, its folder, or a table of settings, `angle`, `turns` and `da`.

        `chosen` are sources whose configurations are no random sample. They train, but do not calibrate.
        """
        if not sources:
            raise CaveatError("An aperture model needs a scan or a table; got none.")
        parts = [part for source in sources for part in _parts(source)]
        others = [part for source in chosen for part in _parts(source)]
        return cls._joined([*parts, *(replace(part, representative=~part.representative) for part in others)])

    def __len__(self) -> int:
        return len(self.settings)

    @property
    def numbers(self) -> list[str]:
        """The settings that vary and are no labels."""
        return [name for name in self.settings if name not in LABELS and self.settings[name].nunique() > 1]

    @property
    def groups(self) -> np.ndarray:
        """Configurations that differ only by beam and seed are alike, and so are held out together."""
        if not self.numbers:
            raise CaveatError(
                "An aperture model needs a setting that varies, beside beam and seed; got none."
            )
        return self.settings.groupby(self.numbers, sort=False).ngroup().to_numpy()

    def select(self, rows: np.ndarray | slice = np.s_[:], max_turns: float = np.inf) -> Self:
        """Some configurations, as if tracked no further than `max_turns`."""
        bins = self.turns <= max_turns
        tables = {
            name: getattr(self, name).iloc[rows].reset_index(drop=True) for name in ("settings", "optics")
        }
        arrays = {name: getattr(self, name)[rows][..., bins] for name in ("da", "censored")}
        return replace(
            self, **tables, **arrays, representative=self.representative[rows], turns=self.turns[bins]
        )

    def at(self, threshold: str | None = None) -> Self:
        """With one threshold only; by default, the lattice's own limit."""
        index = find_threshold(self.thresholds, threshold)
        one = slice(index, index + 1)
        return replace(
            self, thresholds=self.thresholds[one], da=self.da[:, one], censored=self.censored[:, one]
        )

    @classmethod
    def of_rays(cls, rays: pd.DataFrame) -> Self:
        rays, emittance = _checked(rays), NOMINAL_EMITTANCE
        if stated := rays.columns.intersection(EMITTANCES).tolist():
            emittance, *others = np.unique(rays[stated]).tolist()
            if others or not 0 < emittance < LARGEST_EMITTANCE:
                raise CaveatError(
                    "A table's apertures must be for one emittance in both planes, in metres; "
                    f"got {listing([f'{each:g}' for each in (emittance, *others)], 3)}."
                )
            rays = rays.drop(columns=stated)
        names = [name for name in rays if name not in NO_SETTINGS]
        for name, along in product(names, ("angle", "turns")):
            if rays[name].nunique() > 1 and (rays.groupby(along)[name].nunique() == 1).all():
                raise CaveatError(
                    f"Every other column counts as a setting; got {name!r}, which follows {along}."
                )
        keys = [name for name in rays if name not in OF_RAY]
        config = rays.groupby(keys, sort=False).ngroup().to_numpy()
        threshold, thresholds = pd.factorize(rays.threshold, sort=False)
        # The loosest threshold has the largest apertures, however the table names or orders them.
        order = np.argsort(rays.da.groupby(threshold).mean().to_numpy(), kind="stable")
        angle, angles = pd.factorize(rays.angle.round(9), sort=True)
        turn, turns = pd.factorize(rays.turns, sort=True)
        cells = config, order.argsort()[threshold], angle, turn
        shape = tuple(int(each.max()) + 1 for each in cells)
        if np.prod(shape, dtype=float) > min(MAX_CELLS, 50 * len(rays)):
            raise CaveatError(
                f"Configurations must share their angles and turn counts; got {len(angles):,} and "
                f"{len(turns):,} different ones in {len(rays):,} rows."
            )
        again = pd.Series(np.ravel_multi_index(cells, shape)).duplicated().to_numpy()
        refuse_cells(rays.turns, again, "A ray must have one row for each turn count")
        da, censored = np.full(shape, np.nan, np.float32), np.zeros(shape, bool)
        da[cells], censored[cells] = rays.da, rays.censored
        first = rays.iloc[np.unique(config, return_index=True)[1]].reset_index(drop=True)
        optics = [name for name in names if name.startswith(OPTICS)]
        return cls(
            first[[name for name in names if name not in optics]],
            first[optics],
            np.ones(len(first), bool),
            [str(thresholds[index]) for index in order],
            angles.to_numpy(),
            turns.to_numpy().astype(np.int64),
            da,
            censored,
            emittance,
        )

    @classmethod
    def _joined(cls, parts: list[ApertureData]) -> ApertureData:
        first, turns = parts[0], np.unique(np.concatenate([part.turns for part in parts]))
        for part in parts:
            pairs = {
                "settings": (sorted(first.settings), sorted(part.settings)),
                "thresholds": (sorted(first.thresholds), sorted(part.thresholds)),
                "angles": (first.angles.round(6).tolist(), part.angles.round(6).tolist()),
                "emittance": (first.emittance, part.emittance),
            }
            for name, (wanted, found) in pairs.items():
                if wanted != found:
                    raise CaveatError(f"Scans must share their {name}; got {wanted!s:.80} and {found!s:.80}.")
        shape = (sum(map(len, parts)), *first.da.shape[1:3], len(turns))
        da, censored, start = np.full(shape, np.nan, np.float32), np.zeros(shape, bool), 0
        for part in parts:
            rows, bins = slice(start, start := start + len(part)), np.searchsorted(turns, part.turns)
            order = list(map(part.thresholds.index, first.thresholds))
            da[rows][..., bins], censored[rows][..., bins] = part.da[:, order], part.censored[:, order]
        return replace(
            first,
            settings=pd.concat([part.settings for part in parts], ignore_index=True),
            optics=pd.concat([part.optics for part in parts], ignore_index=True).dropna(axis=1),
            representative=np.concatenate([part.representative for part in parts]),
            turns=turns,
            da=da,
            censored=censored,
        )


def find_threshold(thresholds: list[str], wanted: str | None) -> int:
    """However it is spelt: "5.7 sigma", "5.7σ" or "5.7". None is the last."""

    def plain(name: str) -> str:
        return name.casefold().replace(" ", "").removesuffix("σ").removesuffix("sigma")

    if wanted is not None and plain(wanted) not in map(plain, thresholds):
        raise CaveatError(f"A threshold must be one of {listing(thresholds)}; got {wanted!r}.")
    return list(map(plain, thresholds)).index(plain(thresholds[-1] if wanted is None else wanted))


def _parts(source: Origin) -> Iterable[ApertureData]:
    """A scan is read in pieces, as its rays as a table would take thirty times the array's memory."""
    if isinstance(source, pd.DataFrame) or not (isinstance(source, Scan) or os.path.isdir(source)):
        yield ApertureData.of_rays(source if isinstance(source, pd.DataFrame) else read_table(source))
        return
    scan = source if isinstance(source, Scan) else Scan(source)
    done = scan.configurations[scan.configurations.status == "done"]
    if done.empty:
        raise CaveatError(f"{scan.folder} must hold a tracked configuration; got none.")
    optics = [name for name in done if name.startswith(OPTICS)]
    for start in range(0, len(done), CONFIGURATIONS_AT_ONCE):
        some = done.iloc[start : start + CONFIGURATIONS_AT_ONCE]
        part = ApertureData.of_rays(scan.apertures(some.config))
        order = list(map(part.thresholds.index, scan.thresholds))
        part = replace(part, da=part.da[:, order], censored=part.censored[:, order])
        yield replace(part, optics=some[optics].reset_index(drop=True), thresholds=scan.thresholds)


def _checked(table: pd.DataFrame) -> pd.DataFrame:
    """With the columns under their usual names, and numbers in all but `threshold` and `config`."""
    usual = {name.casefold(): name for name in (*NO_SETTINGS, *LABELS, *TUNES, *EMITTANCES)}
    for name in ("angle", "turns", "da"):
        find_column(table, name)
    table = table.rename(columns=lambda name: usual.get(str(name).strip().casefold(), name))
    if table.empty or not set(table) - set(NO_SETTINGS):
        raise CaveatError(f"A table of apertures needs rows, and settings beside {listing(list(table))}.")
    rays = table.assign(
        threshold=table.get("threshold", ONLY_THRESHOLD), censored=table.get("censored", False)
    )
    for name in rays.columns.drop(["threshold", "config"], errors="ignore"):
        values = to_numbers(rays[name])
        rules = {
            "angle": ((values >= 0) & (values <= np.pi / 2 + 1e-6), "in radians, from 0 to π/2"),
            "turns": ((values >= 1) & (values == np.round(values)), "a whole number, 1 or more"),
            "da": (~(values < 0) & (np.isfinite(values) | rays[name].isna()), "0 or more, or empty"),
            "censored": (np.isin(values, (0, 1)), "true or false"),
        }
        valid, kind = rules.get(name, (np.isfinite(values), "a number"))
        refuse_cells(rays[name], ~np.asarray(valid), f"{name} must be {kind}")
        rays[name] = whole_if_label(name, values)
    for name in rays.columns.intersection(["threshold", "config"]):
        refuse_cells(rays[name], rays[name].isna().to_numpy(), f"Every row needs its {name}")
    return rays


def whole_if_label(name: str, values: np.ndarray) -> np.ndarray:
    whole = name in LABELS and (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(int) if whole else values
