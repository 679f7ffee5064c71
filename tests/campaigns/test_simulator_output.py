"""What simulators print and return gives the right number, or a failure with its cause."""

import math
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from caveat import Campaign, CaveatError, Command, read_status
from caveat.campaigns import command
from caveat.campaigns.diagnostics import own_message
from caveat.campaigns.running import SimulationError
from caveat.campaigns.simulator import Simulation


@pytest.fixture
def printed(tmp_path):
    def simulate(text, targets=("y",)):
        (tmp_path / "log").write_text(text)
        return Simulation(Command(["cat", tmp_path / "log"]), list(targets), tmp_path)(("0-0", {}))[0]

    return simulate


def returned(answer, targets=("y",)):
    return Simulation(lambda _: answer, list(targets), None)(("0-0", {}))[0]


READABLE = {
    "y = 7\ny = 2.5\n17": 2.5,
    "y = 7\n\x1b[32my = 2.5\x1b[0m": 2.5,
    " y =  0.2500D+01": 2.5,
    " y =  0.2500-119": 0.25e-119,
    " Y=  2.5000000000000000     ,": 2.5,
    "y = 2.5 1/s": 2.5,
    "y = 2.5 eV (12 steps)": 2.5,
    "y = 2.5 +/- 0.1": 2.5,
    "y = 2.5 ± 0.1": 2.5,
    "y = 2.5, time = 3": 2.5,
    "step 1: y = 9\ny = 2.5": 2.5,
    "y = 2.5\nfinal y = 2.50": 2.5,
    "y = 2.5\nenergy = 9\ny_max = 9\ndx/y = 9\nWriting y: done": 2.5,
    "y =\n\n    2.5000\n": 2.5,
    "17": 17,
    "# y\n16\n17": 17,
    "solving\n17.0": 17,
    "10%\r100%\r2.5D0\n": 2.5,
    '{"y": "2.5", "converged": true}': 2.5,
    '{"y": [2.5]}': 2.5,
}


@pytest.mark.parametrize(("text", "value"), READABLE.items())
def test_the_right_number_is_read(printed, text, value):
    assert printed(text)["y"] == value


UNREADABLE = {
    "y = 7\ny = ": "one number",
    "y = 7\ny = \n0.5": "one number",
    "y = \nseconds\n0.5": "one number",
    "y = 7\ny = ******": "overflowed",
    "y = 7\ny = NaN": "No target is finite",
    "y = 7\ny = -nan(ind)": "No target is finite",
    "y = 7\ny = diverged": "diverged",
    "y = 7\nfinal y = 1.5e-3": "final y",
    "Y = 7\nFINAL Y = 8": "FINAL Y",
    "y = 7\nfinal y: NaN": "final y",
    "y = 7\ny [mm] = 8": "mm",
    "y = 7 -> y = 8": "y = 8",
    'y = 7\n{"y": 8}\ndone': "begins 'y ='",
    "final y = 1.5e-3\n0.5": "final y",
    "iterations\n17": "counter",
    "15\n16\n17": "counter",
    "y = 1 234.5": "one number",
    "y = 1.5 E-03": "one number",
    "y = 1.5 x 10^3": "one number",
    "y = 1.5 + 2i": "one number",
    "y = 1_5": "one number",
    "y: 3 of 10": "one number",
    '{"y": false}': "truth value",
    '{"y": [true]}': "truth value",
    '{"y": null}': "No target is finite",
    '{"y": "n/a"}': "one number",
    '{"y": [1, 2]}': "one number",
}


@pytest.mark.parametrize(("text", "cause"), UNREADABLE.items())
def test_doubtful_output_fails_with_its_cause(printed, text, cause):
    with pytest.raises(SimulationError, match=cause):
        printed(text)


def test_several_targets(printed):
    assert printed("solving\n3 4", "uv") == {"u": 3, "v": 4}
    assert printed("step,v,u\nNaN,9,9\n2,4,3", "uv") == {"u": 3, "v": 4}
    assert printed("u = 3\nv = 7\nv = NaN", "uv") == pytest.approx({"u": 3, "v": math.nan}, nan_ok=True)


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from("eEdDqQ"))
def test_every_number_is_read_exactly(value, letter):
    assert command.read_results(f"y = 1\ny = {value:.17e} m".replace("e", letter), ["y"]) == {"y": value}


def test_a_line_cut_by_the_limit_on_output_is_no_result(printed, monkeypatch):
    monkeypatch.setattr(command, "TAIL_BYTES", len("y = 9\ndone"))
    with pytest.raises(SimulationError, match="must give y"):
        printed("energy = 9\ndone")


@pytest.mark.parametrize(
    "one",
    [np.array([2.5]), np.array([[2.5]]), [2.5], pd.Series([2.5]), torch.tensor([2.5], requires_grad=True)],
)
def test_an_array_of_one_number_is_that_number(one):
    assert returned(one) == returned({"y": one}) == {"y": 2.5}
    assert returned((one, one), "uv") == {"u": 2.5, "v": 2.5}


def test_rows_of_arrays_and_frames():
    for row in (np.array([[3, 4]]), pd.Series({"v": 4, "u": 3}), pd.DataFrame({"v": [4], "u": [3]})):
        assert returned(row, "uv") == {"u": 3, "v": 4}
    assert returned({"y": 1, "cells": np.array([9]), "field": np.ones(2)}) == {"y": 1, "cells": 9}


@pytest.mark.parametrize(
    "answer", [False, np.True_, np.array([]), np.ones(2), np.complex128(1 + 2j), 10**400]
)
def test_what_is_not_one_real_number_fails(answer):
    with pytest.raises(SimulationError, match="y must be"):
        returned({"y": answer})


FRAMES = "#0  0x7f1507c218c2 in ???\n#1  0x56523cdbf1af in solve\n\tat /src/solve.f90:7\n"
BACKTRACE = f"\nError termination. Backtrace:\n{FRAMES}"
RULE = "-" * 74 + "\n"
ENDINGS = {
    "error stop": (
        "Note: The following floating-point exceptions are signalling: IEEE_DIVIDE_BY_ZERO\n"
        f"ERROR STOP mesh is inverted\n{BACKTRACE}",
        "ERROR STOP mesh is inverted",
    ),
    "buffered message": (
        f"ERROR STOP 3\n{BACKTRACE} matrix is singular\n",
        "matrix is singular | ERROR STOP 3",
    ),
    "bare stop": ("STOP 2\n", "said on stdout | STOP 2"),
    "runtime": (
        f"At line 6 of file d.f90\nFortran runtime error: End of file\n{BACKTRACE}",
        "At line 6 of file d.f90 | Fortran runtime error: End of file",
    ),
    "signal": (
        f"\nProgram received signal SIGFPE: Floating-point exception.\n\nBacktrace for this error:\n{FRAMES}",
        "said on stdout | Program received signal SIGFPE: Floating-point exception.",
    ),
    "Intel": (
        "forrtl: severe (24): end-of-file\nImage   PC                Routine  Line  Source\n"
        "solve   0000000000402F3B  Unknown  Unknown  Unknown\n",
        "forrtl: severe (24): end-of-file",
    ),
    "C": ("no mesh\n./solve(main+0x1f)[0x55cf23ebf1bf]\n", "no mesh"),
    "C++": (
        "terminate called after throwing an instance of 'E'\n  what():  no mesh\n",
        "terminate called after throwing an instance of 'E' | what(): no mesh",
    ),
    "Open MPI": (
        f"bad cell\nbad cell\n{RULE}MPI_ABORT was invoked on rank 0\nwith errorcode 4.\n\nNOTE\n{RULE}"
        "[node:09261] 1 more process has sent help message help-mpi-api.txt / mpi-abort\n",
        "bad cell",
    ),
    "own banner": (f"{RULE}Error in routine cdiaghg\n{RULE}", "Error in routine cdiaghg"),
}


@pytest.mark.parametrize(("stderr", "message"), ENDINGS.values(), ids=ENDINGS)
def test_a_programs_own_message_is_found(stderr, message):
    assert own_message(stderr, "said on stdout\n") == message


def test_a_python_programs_reason_is_its_exception(tmp_path):
    (tmp_path / "solve.py").write_text("def solve():\n    raise ValueError('no mesh')\nsolve()")
    with pytest.raises(SimulationError) as failure:
        Command([sys.executable, tmp_path / "solve.py"]).run({}, ["y"], tmp_path / "run")
    reason = f"The command exited with 1. ValueError: no mesh (see {tmp_path}/run/stderr.txt)"
    assert str(failure.value) == reason


def test_a_stop_that_exits_with_zero_is_quoted_and_like_failures_are_counted_together(tmp_path):
    solver = Command(["sh", "-c", "echo STOP did not converge >&2"])
    options = {"budget": 20, "timeout": 60, "workers": 1, "progress": False}
    with pytest.raises(CaveatError, match=r"STOP did not converge \(see .*/runs/0-0/stderr\.txt"):
        Campaign(tmp_path, solver, {"a": (0, 1)}, "y", **options).run()
    status = read_status(tmp_path)
    assert status.failures["count"].tolist() == [status.spent]
    assert status.results.reason.is_unique
