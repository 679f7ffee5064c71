"""Excel, TFS, NumPy and HDF5, pipes, and reading in blocks."""

import gzip
import io
import os
import threading

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import tfs

from caveat.errors import CaveatError, CaveatWarning
from caveat.io.frames import find_columns
from caveat.io.joining import join_columns
from caveat.io.reading import arrays as reading_arrays
from caveat.io.reading import delimited
from caveat.io.reading import options as reading_options
from caveat.io.reading import parquet as reading_parquet
from caveat.io.reading.table import read_table, stream_table

TABLE = pd.DataFrame({"a": [1 / 3, -2.5e-9, 7.0], "n": [1, 20, 5], "kind": ["Cu alloy", "Na", "=1"]})
ROWS = [list(TABLE), *([*row[:2], row[2].replace("=", "'=")] for row in TABLE.to_numpy().tolist())]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_is_found_among_notes_and_below_a_title(path):
    rows = [["Scan of May"], [], *([None, *row] for row in [ROWS[0], ["[m]", "-", None], *ROWS[1:]])]
    pd.testing.assert_frame_equal(read_table(workbook(path, notes=[["Read me"]], runs=rows)), TABLE)
    pd.testing.assert_frame_equal(read_table(path, header=3), TABLE)


def test_two_sheets_of_data_need_a_choice(path):
    workbook(path, train=ROWS, test=ROWS[:2])
    with pytest.raises(CaveatError, match=r"got 'train', 'test'\. Set sheet"):
        read_table(path)
    assert len(read_table(path, sheet="Test")) == 1
    with pytest.raises(CaveatError, match="got 'tset'"):
        read_table(path, sheet="tset")


def test_the_decimal_option_leaves_a_sheets_real_numbers_alone(path):
    workbook(path, runs=[["a", "b"], [1.234, "1,5"], ["#DIV/0!", "1.200"]])
    np.testing.assert_array_equal(read_table(path, decimal=","), [[1.234, 1.5], [np.nan, 1200]])


@pytest.mark.parametrize("cell", ["XFD1048576", "AF1000000"])
def test_a_stray_cell_far_away_is_refused(path, cell):
    book = openpyxl.Workbook()
    book.active["A1" if cell[0] == "X" else "AE999999"] = book.active[cell] = 1
    book.save(path)
    with pytest.raises(CaveatError, match=r"(?i)cell limit|may span"):
        read_table(path)


@pytest.mark.filterwarnings("ignore:The convert_")
def test_tfs_as_its_own_library_writes_it(path):
    tfs.write(path, TABLE, headers_dict={"TITLE": "two words", "Q1": 62.31}, colwidth=30)
    pd.testing.assert_frame_equal(read_table(path), TABLE)
    path.write_text(path.read_text().rstrip().rpartition(" ")[0])
    with pytest.raises(CaveatError, match="must have 3 cells; got 2 on line 7"):
        read_table(path)


def test_arrays_stand_join_columns(path):
    x = np.arange(6.0).reshape(3, 2)
    arrays = {"x": x.astype(">f8"), "tag": np.array([b"p", b"q", b"r"]), "bins": np.ones(2), "seed": 4}
    expected = pd.DataFrame({"tag": ["p", "q", "r"], "x_0": x[:, 0], "x_1": x[:, 1]})
    with h5py.File(path, "w") as file:
        file.update({f"train/{name}": array for name, array in arrays.items()})
    pd.testing.assert_frame_equal(read_table(path), expected)
    np.savez_compressed(path, **arrays)
    pd.testing.assert_frame_equal(read_table(f"{path}.npz"), expected, check_like=True)
    np.save(path, x)
    assert read_table(f"{path}.npy").to_dict("list") == {"x0": [0, 2, 4], "x1": [1, 3, 5]}
    np.save(path, np.array([(1, 2j)], [("n", "i4"), ("z", "c16")]))
    assert read_table(f"{path}.npy").to_dict("list") == {"n": [1], "z_real": [0], "z_imag": [2]}


def test_damaged_hdf5_text_does_not_hang(path, monkeypatch):
    with h5py.File(path, "w") as file:
        file["kind"] = ["béton", "steel"]
    assert read_table(path).kind.tolist() == ["béton", "steel"]
    content = bytearray(path.read_bytes())
    first_string = content.index(b"GCOL") + 16
    content[first_string : first_string + 16] = bytes(16)
    path.write_bytes(content)
    monkeypatch.setattr(reading_arrays, "TRIAL_SECONDS", 1.0)
    with pytest.raises(CaveatError, match=r"damaged.*text in kind"):
        read_table(path)


def test_arrays_of_two_lengths_need_a_choice(tmp_path):
    path = tmp_path / "runs.npz"
    np.savez(path, x_train=np.ones((5, 2)), y_train=np.ones(5), x_test=np.ones((3, 2)), y_test=np.ones(3))
    with pytest.raises(CaveatError, match=r"x_train \(5, 2\).*Set sheet"):
        read_table(path)
    assert read_table(path, sheet="*_test").shape == (3, 3)


def test_arrays_that_are_code_or_absent_are_refused(path):
    np.savez(path, x=np.array([{}, {}]))
    with pytest.raises(CaveatError, match="allow_pickle"):
        read_table(f"{path}.npz")
    for chunks in (None, (10,)):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", (10**9,), float, chunks=chunks)
        with pytest.raises(CaveatError, match="gaps in 'x'"):
            read_table(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("save", [lambda: TABLE.to_csv(index=False).encode(), TABLE.to_parquet])
def test_standard_input_and_pipes(path, monkeypatch, save, pack):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(pack(save()))))
    pd.testing.assert_frame_equal(read_table("-"), TABLE)
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[pack(save())], daemon=True).start()
    pd.testing.assert_frame_equal(read_table(path), TABLE)


def test_a_missing_code_in_any_format(path):
    frame = pd.DataFrame({"a": np.float32([-999.9, 1]), "n": [3, -1], "kind": ["p", "N.D."]})
    for save in (frame.to_parquet, lambda path: frame.to_csv(path, index=False)):
        save(path)
        empty = read_table(path, missing=[-999.9, "-1.0", "n.d."]).isna()
        assert empty.to_numpy().tolist() == [[True, False, False], [False, True, True]]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 256)
    for module in (delimited, reading_arrays, reading_parquet):
        monkeypatch.setattr(module, "block_rows", lambda _: 40)


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "2,5", 1.0, 2.5),
        ("1", "", 1.0, None),
        ("007", "failed", "007", "failed"),
        ("NA", "3", None, 3.0),
        ("NA", "Cl", "NA", "Cl"),
        ("", "Cl", None, "Cl"),
        ("0,5", "1,234", 0.5, 1.234),
    ],
)
def test_a_late_row_gives_every_block_one_meaning(path, small_blocks, early, late, first, last):
    path.write_text("n;value\n" + f"7;{early}\n" * 200 + f"7;{late}\n" * 100)
    blocks = list(stream_table(path))
    assert len(blocks) > 2
    whole = pa.concat_tables(blocks)
    assert whole["value"].to_pylist() == [first] * 200 + [last] * 100
    pd.testing.assert_frame_equal(read_table(path), whole.to_pandas())


@pytest.mark.parametrize(("late", "message"), [("1;2;3", "on line 302"), ("1;2,5", "decimal mark")])
def test_a_late_fault_comes_before_the_first_block(path, small_blocks, late, message):
    path.write_text("a;b\n" + "1;2.5\n" * 300 + late)
    with pytest.raises(CaveatError, match=message):
        next(stream_table(path))


def test_typed_formats_and_totals_in_blocks(path, small_blocks):
    frame = pd.DataFrame({"a": np.arange(300) / 4}).rename_axis("run")
    frame.to_parquet(path)
    pd.testing.assert_frame_equal(read_table(path).set_index("run"), frame, check_index_type=False)
    path.write_text(frame.to_csv() + f"Total,{frame.a.sum()}\n")
    with pytest.warns(CaveatWarning, match="data row 301"):
        pd.testing.assert_frame_equal(read_table(path), frame.reset_index())


def test_limits_hold_for_what_is_in_memory(path, monkeypatch):
    path.write_text("1," * 20_000 + "1\n")
    with pytest.raises(CaveatError, match="20,000 columns; got 20,001"):
        read_table(path)
    path.write_bytes(gzip.compress(b"1" * 2**22))
    with pytest.raises(CaveatError, match="a line must be under"):
        read_table(path)
    monkeypatch.setattr(reading_options, "MAX_ROWS", 2)
    for save in (TABLE.to_csv, TABLE.to_parquet):
        save(path)
        with pytest.raises(CaveatError, match="may have 2 rows"):
            read_table(path)
        assert len(next(stream_table(path))) == 3


def test_two_tables_are_paired_by_order_or_by_a_shared_column():
    inputs = pd.DataFrame({"run": [5, 6, 7], "a": [0.5, 0.6, 0.7]})
    assert join_columns(inputs, pd.DataFrame({"y": [3, 2, 1]})).y.tolist() == [3, 2, 1]
    both = join_columns(inputs, pd.DataFrame({"run": [7.0, 5.0], "y": [70, 50]}))
    np.testing.assert_array_equal(both, [[5, 0.5, 50], [6, 0.6, np.nan], [7, 0.7, 70]])
    for targets, message in [
        ({"y": [1, 2]}, "3 rows of inputs and 2 of targets"),
        ({"run": [5, 5, 7], "y": 1}, "got 5 twice"),
        ({"run": [5, 6, 8], "y": 1}, "got 8 only among"),
    ]:
        with pytest.raises(CaveatError, match=message):
            join_columns(inputs, pd.DataFrame(targets))


@pytest.mark.parametrize("ids", [np.arange(12), np.arange(12.0), [f"run{i}" for i in range(12)]])
def test_ids_of_two_names_in_two_orders_are_not_paired_by_order(ids):
    inputs, targets = pd.DataFrame({"run": ids, "a": 0.5}), pd.DataFrame({"Run": ids, "y": np.arange(12) / 7})
    assert join_columns(inputs, targets).y.equals(targets.y)
    with pytest.raises(CaveatError, match="same IDs in 'run' and 'Run'"):
        join_columns(inputs, targets[::-1].reset_index(drop=True))


@pytest.mark.parametrize("late", ["007", "18446744073709551615"])
def test_a_stream_keeps_ids_as_typed(path, small_blocks, late):
    path.write_text("id,n\n" + "12,0\n" * 200 + f"{late},10\n")
    assert pa.concat_tables(stream_table(path)).to_pydict() == {
        "id": ["12"] * 200 + [late],
        "n": [0] * 200 + [10],
    }


def test_columns_by_pattern():
    frame = pd.DataFrame(columns=["q*", "qx", "E [GeV]", "p_0", "p_1", "p_max", "a,b"])
    for pattern, expected in {
        "q*": ["q*"],
        "P_?": ["p_0", "p_1"],
        "p": ["p_0", "p_1"],
        "*[GeV]": ["E [GeV]"],
        "qx..p_0": ["qx", "E [GeV]", "p_0"],
        "p_max, QX": ["p_max", "qx"],
        "a,b": ["a,b"],
    }.items():
        assert find_columns(frame, [pattern]) == expected
    assert find_columns(frame, ["p_*"], taken={"p_max"}) == ["p_0", "p_1"]
    for pattern, message in {"z*": "must match", "P_MXA": "mean 'p_max'", "e": r"mean 'E \[GeV"}.items():
        with pytest.raises(CaveatError, match=message):
            find_columns(frame, [pattern])


def test_real_files_agree_with_other_readers(data_dir):
    folder = data_dir / "awkward"
    for name, expected in {
        "ENB2012_data.xlsx": pd.read_excel(folder / "ENB2012_data.xlsx", engine="openpyxl"),
        "twiss_quadrupole_error.dat": pd.DataFrame(tfs.read(folder / "twiss_quadrupole_error.dat")),
        "AirQualityUCI.csv": pd.read_csv(folder / "AirQualityUCI.csv", sep=";", decimal=","),
    }.items():
        pd.testing.assert_frame_equal(
            read_table(folder / name), expected, check_dtype=False, check_column_type=False, rtol=1e-12
        )
    for name, skipped in {"Design.dat": 2, "IEA-15-240-RWT_AeroDyn15_blade.dat": 6}.items():
        np.testing.assert_array_equal(read_table(folder / name), np.loadtxt(folder / name, skiprows=skipped))
    with np.load(folder / "qlknn_7_11_test_data.npz") as arrays:
        expected = np.hstack([arrays["inputs"], arrays["outputs"]])
    np.testing.assert_array_equal(read_table(folder / "qlknn_7_11_test_data.npz"), expected)
    with h5py.File(folder / "emulator_meanT.hdf5") as file:
        expected = np.hstack([file["meanT"], file["params"]])
    np.testing.assert_array_equal(read_table(folder / "emulator_meanT.hdf5"), expected)
    air = folder / "AirQualityUCI.csv"
    np.testing.assert_array_equal(read_table(air, missing=-200).isna(), read_table(air) == -200)
