"""Steps of a study that are kept on disk, so that a stopped study resumes after the last one."""

import hashlib
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from caveat.io.files import whole_file
from caveat.surrogate import Surrogate, load


class Timing(NamedTuple):
    seconds: float
    core_seconds: float


class Fit(NamedTuple):
    model: Surrogate
    cost: Timing


def fit_once(folder: Path, name: str, model: Surrogate, *data: Any) -> Fit:
    file = _file(folder, name, ".caveat")
    cost = _once(file, lambda: model.fit(*data), Surrogate.save)
    return Fit(load(file, None if isinstance(model.network, str) else model.network), cost)


def table_once(folder: Path, name: str, compute: Callable[[], pd.DataFrame]) -> tuple[pd.DataFrame, Timing]:
    def save(table: pd.DataFrame, file: Path) -> None:
        with whole_file(file) as temporary:
            table.to_parquet(temporary)

    file = _file(folder, name, ".parquet")
    cost = _once(file, compute, save)
    return pd.read_parquet(file), cost


def fingerprint(*tables: pd.DataFrame | None) -> str:
    """Tells whether a study is resumed on the data that it began with."""
    digest = hashlib.sha256()
    for table in tables:
        if table is not None:
            digest.update(repr(list(table.columns)).encode())
            digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]


def _file(folder: Path, name: str, suffix: str) -> Path:
    return folder / ("-".join(re.findall("[a-z0-9]+", name.lower().replace("²", "2"))) + suffix)


def _once(file: Path, compute: Callable[[], Any], save: Callable[[Any, Path], None]) -> Timing:
    record = file.with_name(f"{file.stem}.cost.json")
    if not (file.exists() and record.exists()):
        file.parent.mkdir(exist_ok=True)
        clock, processor = time.perf_counter(), time.process_time()
        result = compute()
        cost = Timing(time.perf_counter() - clock, time.process_time() - processor)
        save(result, file)
        with whole_file(record) as temporary:
            temporary.write_text(json.dumps(cost._asdict()))
    return Timing(**json.loads(record.read_text()))
