import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from places import ROOT

from caveat.errors import CaveatError, CaveatWarning
from caveat.io.reading.table import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "RUNS [1]*.CSV"

    def read_content(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1.5,2\n-3,4\n",
        "a;b\n1,5;2\n-3;4",
        "a\tb\r\n1,5\t2\r\n−3\t4\r\n",
        "a|b\r1.5|2\r-3|4\r",
        "\ufeffa,b\n1.5,2\n-3,4\n",
        '"a","b"\n"1,5","2"\n"-3","4"\n',
        ' a , "b" \n 1.5 , "2" \n -3 , 4 \n',
        "Résumé of runs\n\na,b\n1.5,2\n-3,4\n",
        "Results, first scan\n\na,b\n1.5,2\n-3,4\n",
        "Results,\n,\na,b\n1.5,2\n-3,4\n",
        "sep=;\na;b\n1,5;2\n-3;4\n",
        '# by "me, today\na,b\n# remark\n1.5,2\n\n,\n  \n-3,4\n\n',
        "a,b,\n1.5,2,\n-3,4,\n",
        "a,b\n1.5,2,\n-3,4,\n",
        "a,b,\n1.5,2\n-3,4\n",
        "# a,b\n 1.5D+00, 2\n-.3d1, 4\n",
        "   a    b\n 1.5    2\n# remark\n\n  -3 \t 4  \n",
        "# Version 1.0 beta\n#  a  b\n# -- --\n1,5 2\n-3 4\n",
        "a\t\tb\n1.5\t\t2\n-3\t\t4\n",
        "a,b\n1.5,2\n-3,4\n".encode("utf-16"),
        "a b\n(m) (m)\n1.5 2\n-3 4\n",
        "a,b\nm,m\n1.5,2\n-3,4\n",
        "a;b\nkg/s;-\n1,5;2\n-3;4\n",
        "a,b\n#m,s\n1.5,2\n-3,4\n",
        "  a  b\nMeV deg\n--- ---\n1.5 2\n-3 4\n",
        "| a | b |\n|---|--:|\n| 1.5 | 2 |\n| -3 | 4 |\n",
        "# Columns: a b\n# (m) (s)\n1.5 2\n-3 4\n",
        "% Model: beam.mph\n% a b\n1.5 2\n! remark\n-3 4\n",
        '@ TYPE %s "X"\n* a b\n$ %le %d\n1.5 2\n-3 4\n',
        gzip.compress(b"\xef\xbb\xbfa,b\n1.5,2\n-3,4\n", mtime=0),
    ],
)
def test_one_table_in_many_forms(read, content):
    pd.testing.assert_frame_equal(read(content), pd.DataFrame({"a": [1.5, -3], "b": [2, 4]}))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 2\n3 4\n", {"x0": [1, 3], "x1": [2, 4]}),
        ("\ufeff1,2\n", {"x0": [1], "x1": [2]}),
        ("1,5;2,5\n3,5;4,5\n", {"x0": [1.5, 3.5], "x1": [2.5, 4.5]}),
        ("1,5 2,5\n3,5 4,5\n", {"x0": [1.5, 3.5], "x1": [2.5, 4.5]}),
        ("# three word remark\n1 2\n", {"x0": [1], "x1": [2]}),
        ("A,1\nB,2\n", {"x0": ["A", "B"], "x1": [1, 2]}),
        ("# a b\nfailed 1\n2 3\n", {"a": ["failed", "2"], "b": [1, 3]}),
        ("1,failed\n2,3\n", {"x0": [1, 2], "x1": ["failed", "3"]}),
        ("#N/A,1\n2,3\n", {"x0": [None, 2], "x1": [1, 3]}),
        ("a;b\n1.234;0.500\n", {"a": [1.234], "b": [0.5]}),
        ("a,b\n1,05\n2,06\n", {"a": [1, 2], "b": [5, 6]}),
        ("1,5\n2,0\n", {"x0": [1, 2], "x1": [5, 0]}),
        ("1,\n2,3\n", {"x0": [1, 2], "x1": [None, 3]}),
        ('x\n1\n""\n2\n', {"x": [1, None, 2]}),
        (",a\n0,5\n1,6\n", {"unnamed_0": [0, 1], "a": [5, 6]}),
        ("0,1,2\n5,6,7\n", {"0": [5], "1": [6], "2": [7]}),
        ("k,0.1\n5,6\n", {"k": [5], "0.1": [6]}),
        ("a,b\nA,failed\nB,1\nC,2\n", {"a": ["A", "B", "C"], "b": ["failed", "1", "2"]}),
        ("a,b\nx;y,1\nu;v,2\n", {"a": ["x;y", "u;v"], "b": [1, 2]}),
        ('a,b\n1,"two\nlines"\n', {"a": [1], "b": ["two\nlines"]}),
        ('a b\n"Cu alloy" 1\n', {"a": ["Cu alloy"], "b": [1]}),
        ("x [m]  n\n1 2\n", {"x [m]": [1], "n": [2]}),
        ("# Columns: x (m) t (s)\n1 2\n", {"x (m)": [1], "t (s)": [2]}),
        ("% error,b\n1,2\n", {"% error": [1], "b": [2]}),
        ("n,a\nA,-\nB,1\nC,2\n", {"n": ["A", "B", "C"], "a": ["-", "1", "2"]}),
        ("k,a\nel,1\nin,2\ntotal,9\n", {"k": ["el", "in", "total"], "a": [1, 2, 9]}),
        ("a,b\n" + "1,1\n-1,-1\n" * 3 + "0,0\n", {"a": [1, -1] * 3 + [0], "b": [1, -1] * 3 + [0]}),
        ('a,b\n0.5,"64,64"\n', {"a": [0.5], "b": ["64,64"]}),
    ],
)
def test_every_row_is_kept(read, content, expected):
    assert {name: cells(column) for name, column in read(content).items()} == expected


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["1", "", "NaN", "na", "N/A", "NULL", "#N/A"], [1.0] + [None] * 6),
        (["inf", "-Inf", "+Infinity", ""], [np.inf, -np.inf, np.inf, None]),
        (["Na", "NA", "None", "", "Cl"], ["Na", "NA", "None", None, "Cl"]),
        (["1\u00a0200", "1\u202f234,5"], [1200, 1234.5]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["0.1234-100", "-1.500+200"], [0.1234e-100, -1.5e200]),
        (["0.5-100"], ["0.5-100"]),
        (["Na"], ["Na"]),
        (["3d5", "3d10"], ["3d5", "3d10"]),
        (["0x10", "0x11"], ["0x10", "0x11"]),
        (["1,5", "failed", "1.2.3", "2,50", "NA", "3"], ["1.5", "failed", "1.2.3", "2.50", "NA", "3"]),
        (["9007199254740993"], [9007199254740993]),
    ],
)
def test_cells(read, typed, expected):
    assert cells(read("n;value\n" + "".join(f"7;{cell}\n" for cell in typed))["value"]) == expected


def test_late_rows_count_as_much_as_early_ones(read):
    start = "a;b\n" + "1;2\n" * 3000
    assert read(start + "1,5;failed\n").iloc[-1].tolist() == [1.5, "failed"]
    with pytest.raises(CaveatError, match="got 1 on line 3003"):
        read(start + "\n5\n")
    with pytest.raises(CaveatError, match="UTF-8"):
        read(start.encode() + b"1;2\n" * 3000 + b"1;\xb5\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty file"),
        ("\n# nothing\n", "empty file"),
        ("a,b\n", "one row of data"),
        ("a,b\n\n", "one row of data"),
        ("a, a\n1,2\n", "'a' 2 times"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "got 3 on line 3"),
        ("a,b\n1,2\n1,2,3\n4,5,6\n7,8,9\n", "must have 3 cells"),
        ("a,b\n1,2\n3\n", "got 1 on line 3"),
        ("a,b,c\n1,2\n3,4\n", "got 3 on line 1"),
        ("a b\n1 2\n3\n4 5\n", "got 1 on line 3"),
        ("1 2\n3 4 5\n6 7 8\n", "got 2 on line 1"),
        ("a,,c\n1,2,3\n", "name every column"),
        ('a,b\n1,x\n2,"y\n3,z\n', "stray one on line 3"),
        ("My scan\nwidth height\n1 2\n3 4\n", "second header on line 2.*Set header"),
        ("k,a\nA,1\nB,2\nTotal,3\nStd,0.7\n", "totals or means in data row 3"),
        ("a;b\n1,234;2\n", "'1,234' in column 'a'.*Set decimal"),
        ("a;b\n750;2\n12.500;3\n", "'12.500' in column 'a'.*Set decimal"),
        ("y\n1,5\n2,5\n", "such as '2,5'.*Set decimal"),
        ("1,5\n2,05\n", "such as '2,05'.*Set decimal"),
        ("a;b\n1,5;2.5\n", "'1,5' in column 'a' and '2.5' in column 'b'"),
        ("µ,b\n1,2\n".encode("latin-1"), "must be UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-16"),
        (b"PK\x03\x04", "Excel"),
        (b"PAR1 cut short", "Parquet"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-10], "ended before"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(CaveatError, match=message):
        read(content)


def test_options_settle_doubt(read):
    assert read("a;b\n1,234;2\n", decimal=",").a[0] == 1.234
    assert read("a;b\n1,234;2\n", decimal=".").a[0] == 1234
    assert read("a;b\n1.234,5;1.234\n", decimal=",").iloc[0].tolist() == [1234.5, 1234]
    assert read("a;b\n750;2\n12.500;3\n", decimal=",").a.tolist() == [750, 12500]
    assert read("1,5\n2,05\n", separator=",").x1.tolist() == [5, 5]
    assert read("a\n1,5\n2,5\n", decimal=",").a.tolist() == [1.5, 2.5]
    assert read("a\nrun 1\nrun 2\n", separator="tab").a.tolist() == ["run 1", "run 2"]
    with pytest.raises(CaveatError, match="separator must be"):
        read("a\n1\n", separator="::")


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        ("My scan\nwidth height\n1 2\n3 4\n", {"header": 2}, ["width", "height"]),
        ("a,b\nfurlong,stone\n1,2\n3,4\n", {"header": 1}, ["a", "b"]),
        ("400,500\n1,2\n3,4\n", {"header": 1}, ["400", "500"]),
        ("Scan of May\n1 2\n3 4\n", {"header": 0}, ["x0", "x1"]),
        ("1 2\n3 4\n", {"names": ["a", "b"]}, ["a", "b"]),
        ("µ,b\n1,2\n3,4\n".encode("cp1252"), {"encoding": "cp1252"}, ["µ", "b"]),
    ],
)
def test_options_settle_the_names(read, content, options, names):
    pd.testing.assert_frame_equal(read(content, **options), pd.DataFrame([[1, 2], [3, 4]], columns=names))


@pytest.mark.parametrize("last", ["Total,21,10.5", "Mean,3.5,1.75", "Mean,3.5,1.8", "Sum,,10.5", ",21,10.5"])
def test_a_row_of_totals_is_left_out(read, last):
    rows = "run,a,b\n" + "".join(f"{i},{i},{i / 2}\n" for i in range(1, 7))
    with pytest.warns(CaveatWarning, match="data row 7, only sums up"):
        table = read(rows + last)
    pd.testing.assert_frame_equal(table, read(rows))


def test_a_missing_code_matches_by_value_beside_a_stray_word(read):
    assert cells(read("n,a\n1,-999.0\n2,failed\n3,5\n", missing=-999).a) == [None, "failed", "5"]


def test_the_python_in_the_manual_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "tables.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    np.testing.assert_array_equal(names["runs"], [[1.5, 2.46], [2, np.nan]])


def test_a_path_is_one_local_file(tmp_path):
    (tmp_path / "runs.csv").write_text("a\n1\n")
    for path in (tmp_path / "*.csv", (tmp_path / "runs.csv").as_uri()):
        with pytest.raises(CaveatError, match="No such file"):
            read_table(path)
    with pytest.raises(CaveatError, match="got a folder"):
        read_table(tmp_path)


def test_parquet_keeps_a_named_index_only(read):
    frame = pd.DataFrame({"a": [1.5, 2.5, 3.5]}, index=[7, 3, 4])
    assert list(read(frame.to_parquet())) == ["a"]
    assert read(frame.rename_axis("run").to_parquet()).run.tolist() == [7, 3, 4]
    assert read(frame.set_axis(pd.RangeIndex(3, name="run")).to_parquet()).run.tolist() == [0, 1, 2]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    rows=st.lists(st.tuples(st.floats(), st.floats()), min_size=1, max_size=6),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " .", " ,"]),
    header=st.booleans(),
)
def test_floats_are_exact(read, rows, form, header):
    separator, decimal = form
    lines = [separator.join(f"{x:.17e}".replace(".", decimal) for x in row) for row in rows]
    np.testing.assert_array_equal(read("\n".join([f"a{separator}b"] * header + lines)), rows)


def test_benchmark_files_agree_with_numpy(data_dir):
    for path in [*data_dir.glob("uci/*/data.txt"), *data_dir.glob("tables/matter_power/*.txt")]:
        np.testing.assert_array_equal(read_table(path), np.loadtxt(path, ndmin=2), err_msg=str(path))


@pytest.mark.parametrize(
    ("name", "shape", "first", "text_columns"),
    [
        ("tables/airfoil_self_noise.dat", (1503, 6), "Freq", 0),
        ("tables/xs.csv", (1000, 9), "FissionFast", 0),
        ("aperture/lhc.parquet", (55000, 11), "config", 0),
        ("awkward/AirQualityUCI.csv", (9357, 14), "Time", 1),
        ("awkward/Design.dat", (70, 5), "A+C", 0),
        ("awkward/ENB2012_data.xlsx", (768, 10), "X1", 0),
        ("awkward/IEA-15-240-RWT_AeroDyn15_blade.dat", (50, 10), "BlSpn", 0),
        ("awkward/qlknn_7_11_test_data.npz", (25, 18), "inputs_0", 0),
        ("awkward/emulator_meanT.hdf5", (60, 26), "meanT_0", 0),
        ("awkward/jup_howard23.csv", (1014, 22), "M_MTOT", 0),
    ],
)
def test_real_files(data_dir, name, shape, first, text_columns):
    table = read_table(data_dir / name)
    assert (table.shape, table.columns[0]) == (shape, first)
    assert table.select_dtypes(exclude=["number", "bool"]).shape[1] == text_columns
