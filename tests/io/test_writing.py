import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caveat.errors import CaveatError
from caveat.io.reading.table import read_table
from caveat.io.writing import write_table

QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writing")

    def write_and_read(frame, name="out.csv"):
        write_table(frame, folder / name)
        return read_table(folder / name)

    return write_and_read


@pytest.mark.parametrize("name", ["out.csv", "OUT.TSV", "out.csv.gz", "out.parquet", "out"])
def test_each_format_round_trips(round_trip, name):
    frame = pd.DataFrame(
        {"=β": [0.1 + 0.2, np.nan, -np.inf], "n": [1, -2, 3], "a, b": ["Na", '"x"\ny', "@z"]}
    )
    pd.testing.assert_frame_equal(round_trip(frame, name), frame)


def test_stdout_is_plain_csv(capsys):
    frame = pd.DataFrame({"x": [-1.5, np.nan], "trust": pd.Categorical(["trusted", "unreliable"])})
    write_table(frame, None)
    with redirect_stdout(io.StringIO()) as text:
        write_table(frame, None)
    assert capsys.readouterr().out == text.getvalue() == "x,trust\n-1.5,trusted\n,unreliable\n"


def test_formulas_are_written_as_text(capsys):
    write_table(pd.DataFrame({"=a": ["=1+1", "@x", "+cmd", "-1+2", "-2.5", -3, "'=b"], "n": -1}), None)
    first_cells = [line.split(",")[0] for line in capsys.readouterr().out.splitlines()]
    assert first_cells == ["'=a", "'=1+1", "'@x", "'+cmd", "'-1+2", "-2.5", "-3", "''=b"]


def test_single_precision_is_exact(round_trip):
    frame = pd.DataFrame({"x": np.float32([0.1, 1e-9])})
    np.testing.assert_array_equal(round_trip(frame), frame)


def test_an_unknown_extension_writes_nothing(tmp_path):
    with pytest.raises(CaveatError, match=r"must end in .*out\.xlsx"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cell", [b"\xff", [1, 2], pd.Interval(0, 1)])
def test_a_cell_with_no_text_is_refused(tmp_path, cell):
    with pytest.raises(CaveatError, match="Write Parquet"):
        write_table(pd.DataFrame({"x": [cell]}), tmp_path / "out.csv")


@QUICK
@given(rows=st.lists(st.tuples(st.floats(), st.floats()), min_size=1), width=st.integers(1, 2))
def test_floats_round_trip(round_trip, rows, width):
    frame = pd.DataFrame(rows, columns=["a", "b"]).iloc[:, :width]
    np.testing.assert_array_equal(round_trip(frame), frame)


@QUICK
@given(
    texts=st.lists(st.text("=+-@'\",;|# \t\nxé", min_size=1).map(str.strip).filter(bool), min_size=2),
    name=st.sampled_from(["out.csv", "out.tsv"]),
)
def test_text_round_trips(round_trip, texts, name):
    frame = pd.DataFrame({"n": 0.5, texts[0]: texts[1:]})
    pd.testing.assert_frame_equal(round_trip(frame, name), frame)
