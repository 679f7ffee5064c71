"""Reads a scan's folder, finished or not, and writes its tables."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from caveat.aperture.scans import rays
from caveat.aperture.study.columns import UNITS
from caveat.aperture.study.sections import Grid
from caveat.campaigns import Results
from caveat.errors import CaveatError
from caveat.io import PathLike, read_settings, whole_file

FORMAT = 1
PLANNED = "planned.parquet"
ROW_GROUP = 100
"""Configurations written at a time, which bounds the memory."""


class Scan:
    """The configurations that had finished when it was first asked for them."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.settings = read_settings(folder)
        if (found := self.settings.get("scan_format")) != FORMAT:
            raise CaveatError(f"{folder} must be a scan of format {FORMAT}; got the format {found}.")
        self.grid = Grid.model_validate(self.settings["study"]["scan"])
        self.thresholds: list[str] = self.settings["thresholds"]

    @cached_property
    def planned(self) -> pd.DataFrame:
        """`config`, the study's parameters, `turns` and `shift`."""
        try:
            return pd.read_parquet(self.folder / PLANNED)
        except (OSError, pa.ArrowException) as error:
            raise CaveatError(f"Cannot read {PLANNED} in {self.folder}: {error}.") from None

    @cached_property
    def configurations(self) -> pd.DataFrame:
        """`planned`, then `status` and `reason`, then the summary and features of those that are `done`."""
        outcomes = Results(self.folder).outcomes()
        found = (outcomes.get(str(config)) for config in self.planned["config"])
        rows = [
            {"status": each.status, "reason": each.reason or ""} | each.row
            if each
            else {"status": "waiting", "reason": ""}
            for each in found
        ]
        return self.planned.join(pd.DataFrame(rows))

    @property
    def unfinished(self) -> pd.DataFrame:
        """The rows of `configurations` that another scan would run: those that wait or have crashed."""
        return self.configurations.query("status not in ('done', 'failed')")

    def particles(self, configs: int | Iterable[int] | None = None) -> pd.DataFrame:
        """`config`, `angle`, `radius`, and for each threshold the turns completed within it."""
        return self._joined(self._particles(configs))

    def apertures(
        self,
        configs: int | Iterable[int] | None = None,
        *,
        thresholds: str | Sequence[str] | None = None,
        turns: int | Sequence[int] | None = None,
    ) -> pd.DataFrame:
        """`config`, the parameters, `shift`, `threshold`, `turns`, `angle`, `da` and `censored`.

        `turns` are the turn bins unless given. Those beyond a configuration's own are left out.
        """
        return self._joined(self._apertures(configs, thresholds, turns))

    def threshold(self, name: str | None) -> str:
        """Checks a threshold's name. None stands for the lattice's own limit."""
        if name is not None and name not in self.thresholds:
            raise CaveatError(f"A threshold must be one of {self.thresholds}; got {name!r}.")
        return name or self.thresholds[-1]

    def summary(self) -> str:
        table, grid = self.configurations, self.grid
        done, failed = (table[table["status"] == status] for status in ("done", "failed"))
        lines = [f"{len(done):,} of {len(table):,} configurations are tracked, in {self.folder}."]
        for turns, group in done.groupby("turns"):
            means = group["da_mean"]
            spread = f", from {means.min():.1f} to {means.max():.1f}" if len(group) > 1 else ""
            lines.append(
                f"Mean aperture at {turns:,} turns: {means.mean():.1f} σ{spread} (step {grid.step:g} σ)."
            )
        if len(done) and (censored := int(done["censored_rays"].sum())):
            lines.append(
                f"{censored:,} rays have no loss up to {grid.max_radius:g} σ, and are marked censored."
            )
        if len(failed):
            first = failed.iloc[0]
            lines.append(f"{len(failed):,} failed. The first is config {first['config']}: {first['reason']}.")
        return "\n".join(lines)

    def write(self, folder: PathLike) -> None:
        """Writes configurations.parquet and, if any is done, particles.parquet and apertures.parquet."""
        self._write(Path(folder) / "particles.parquet", self._particles(None))
        self._write(Path(folder) / "apertures.parquet", self._apertures(None, None, None))
        self._write(Path(folder) / "configurations.parquet", iter([self.configurations]))

    def _particles(self, configs: int | Iterable[int] | None) -> Iterator[pd.DataFrame]:
        known = self.configurations.set_index("config")
        done = known.index[known["status"] == "done"]
        wanted = done if configs is None else list(configs) if isinstance(configs, Iterable) else [configs]
        for config in wanted:
            if config not in done:
                state = (
                    "not in the scan"
                    if config not in known.index
                    else ": ".join(filter(None, known.loc[config, ["status", "reason"]]))
                )
                raise CaveatError(f"A configuration must have been tracked; {config} is not ({state}).")
        for key, table in Results(self.folder).tables(str(int(config)) for config in wanted):
            table.insert(0, "config", int(key))
            yield table

    def _apertures(
        self,
        configs: int | Iterable[int] | None,
        thresholds: str | Sequence[str] | None,
        turns: int | Sequence[int] | None,
    ) -> Iterator[pd.DataFrame]:
        names = [
            self.threshold(name)
            for name in ([thresholds] if isinstance(thresholds, str) else thresholds or self.thresholds)
        ]
        planned = self.planned.set_index("config", drop=False)
        for particles in self._particles(configs):
            settings = planned.loc[particles["config"][:1]].to_dict("records")[0]
            tracked = settings.pop("turns")
            asked = (
                rays.turn_bins(self.grid, tracked)
                if turns is None
                else turns
                if isinstance(turns, Iterable)
                else [turns]
            )
            table = rays.apertures(particles, [each for each in asked if each <= tracked], names)
            # As columns, so that they outlive a change of file format.
            settings |= dict.fromkeys(("emittance_x", "emittance_y"), self.grid.emittance)
            yield pd.DataFrame(settings, index=table.index).join(table)

    def _joined(self, tables: Iterator[pd.DataFrame]) -> pd.DataFrame:
        if parts := list(tables):
            return pd.concat(parts, ignore_index=True)
        raise CaveatError(f"{self.folder} must hold a tracked configuration; got none.")

    def _write(self, path: Path, tables: Iterator[pd.DataFrame]) -> None:
        groups = (
            pd.concat(parts, ignore_index=True) for parts in iter(lambda: list(islice(tables, ROW_GROUP)), [])
        )
        if (first := next(groups, None)) is None:
            return
        units = {name: unit for unit, names in UNITS.items() for name in names}
        units |= {"octupole_current": "A"} | dict.fromkeys(self.thresholds, "turns")
        # pandas reads this back as the frame's `attrs`.
        first.attrs = {
            "units": {name: units[name] for name in first if name in units},
            "settings": self.settings,
        }
        schema = pa.Schema.from_pandas(first, preserve_index=False)
        schema = schema.with_metadata(schema.metadata | {b"PANDAS_ATTRS": json.dumps(first.attrs).encode()})
        with whole_file(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
            for group in chain([first], groups):
                writer.write_table(pa.Table.from_pandas(group, schema, preserve_index=False))
