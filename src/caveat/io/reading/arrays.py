"""NumPy and HDF5 files: the arrays that have a row for each run, side by side."""

import math
import subprocess
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa

from caveat.errors import CaveatError
from caveat.extras import require
from caveat.io.reading.options import ReadOptions, block_rows, check_size
from caveat.io.reading.source import HDF5, NUMPY, SourceFile, decoding

TRIAL_SECONDS = 20.0
_TRIAL_BYTES_A_SECOND = 2e6
_TRIAL = """
import sys, h5py
with h5py.File(sys.argv[1], "r", locking=False) as file:
    for array in map(file.get, sys.argv[2:]):
        for start in range(0, len(array), 10_000):
            array[start : start + 10_000]
"""


def read_numpy(source: SourceFile, options: ReadOptions, whole: bool) -> Generator[pa.Table]:
    with decoding(NUMPY), source.bytes() as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"": loaded}
        else:
            arrays = {name: loaded[name] for name in _chosen(list(loaded), options.sheet)}
        yield from _blocks(_of_one_length(arrays), options.prefix, whole)


def read_hdf5(source: SourceFile, options: ReadOptions, whole: bool) -> Generator[pa.Table]:
    require(None, "h5py")
    import h5py

    with decoding(HDF5), h5py.File(source.path, "r", locking=False) as file:
        # This follows no link to another file.
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        if any("pandas_type" in item.attrs for item in items.values()):
            raise CaveatError("HDF5 must hold plain arrays; got a pandas store. Save it with to_parquet.")
        datasets = [name for name, item in items.items() if isinstance(item, h5py.Dataset)]
        arrays = _of_one_length({name: items[name] for name in _chosen(datasets, options.sheet)})
        for name, array in arrays.items():
            # HDF5 gives zeros for what was never written, and for a linked file that is gone.
            if array.external or array.is_virtual or not _is_written(array):
                raise CaveatError(f"an array must be stored in the file in full; got gaps in {name!r}.")
        if varying := [name for name, array in arrays.items() if array.dtype.hasobject]:
            _try_in_another_process(source, varying)
        # Columns named alike in train/ and test/ can then serve one model.
        folders = {name.rpartition("/")[0] for name in arrays}
        if len(folders) == 1:
            arrays = {name.rpartition("/")[2]: array for name, array in arrays.items()}
        yield from _blocks(arrays, options.prefix, whole)


def _try_in_another_process(source: SourceFile, names: list[str]) -> None:
    """On damaged strings of varying length the HDF5 library can loop for ever, deaf even to Ctrl-C."""
    seconds = TRIAL_SECONDS + source.path.stat().st_size / _TRIAL_BYTES_A_SECOND
    command = [sys.executable, "-P", "-c", _TRIAL, str(source.path), *names]
    try:
        subprocess.run(command, capture_output=True, timeout=seconds, check=True)
    except subprocess.SubprocessError:
        raise ValueError(f"the text in {', '.join(names)} cannot be read") from None


def _is_written(array: Any) -> bool:
    if array.chunks:
        chunks = math.prod(-(-size // step) for size, step in zip(array.shape, array.chunks, strict=True))
        return bool(array.id.get_num_chunks() >= chunks)
    return bool(array.id.get_storage_size() >= array.size)


def _chosen(names: list[str], pattern: str | None) -> list[str]:
    if pattern is None:
        return names
    patterns = [part.strip().strip("/") for part in pattern.split(",")]
    found = [
        name for name in names if any(fnmatchcase(name, p) or name.startswith(f"{p}/") for p in patterns)
    ]
    if not found:
        raise CaveatError(f"sheet must match an array ({', '.join(names[:20])}); got {pattern!r}.")
    return found


def _of_one_length(arrays: dict[str, Any]) -> dict[str, Any]:
    """Those of the commonest length. The others are settings, or axes such as the bins of a spectrum."""
    arrays = {name: array for name, array in arrays.items() if array.shape and array.size}
    lengths = Counter(len(array) for array in arrays.values()).most_common(2)
    if not lengths:
        raise CaveatError("a table needs an array with rows; got none.")
    if len(lengths) > 1 and lengths[0][1] == lengths[1][1]:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:20])
        raise CaveatError(
            f"the arrays must have one row for each run; got {shapes}. "
            "Set sheet to those that belong together, such as '*_train' or 'x,y'."
        )
    return {name: array for name, array in arrays.items() if len(array) == lengths[0][0]}


def _blocks(arrays: dict[str, Any], prefix: str, whole: bool) -> Iterator[pa.Table]:
    rows = len(next(iter(arrays.values())))
    width = sum(array.size // rows * len(array.dtype.names or " ") for array in arrays.values())
    check_size(rows if whole else 0, width)
    for start in range(0, rows, step := block_rows(width)):
        names, columns = zip(
            *(
                column
                for name, array in arrays.items()
                for column in _columns(name, array[start : start + step], prefix)
            ),
            strict=True,
        )
        yield pa.table(list(columns), names=list(names))


def _columns(name: str, values: np.ndarray, prefix: str) -> Iterator[tuple[str, pa.Array]]:
    if values.dtype.names:
        for field in values.dtype.names:
            yield from _columns(field, values[field], prefix)
    elif values.ndim > 1:
        check_size(0, values[0].size)
        for index in np.ndindex(values.shape[1:]):
            place = "_".join(map(str, index))
            yield from _columns(f"{name}_{place}" if name else prefix + place, values[:, *index], prefix)
    elif values.dtype.kind == "c":
        yield from _columns(f"{name or prefix}_real", values.real, prefix)
        yield from _columns(f"{name or prefix}_imag", values.imag, prefix)
    else:
        yield name or f"{prefix}0", _to_arrow(values)


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype.kind in "SO":
        return pa.array(values).cast(pa.string())
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float64)
    return pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
