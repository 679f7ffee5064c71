"""The numbered examples run, and show what they say they do."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from places import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_example(number):
        (script,) = EXAMPLES.glob(f"{number:02}_*.py")
        return runpy.run_path(str(script), run_name="__main__")

    return run_example


def test_the_first_fit_finds_the_range_and_shows_each_verdict(example):
    estimate = example(1)["estimate"]
    assert estimate.mean[0] == pytest.approx(20**2 * np.sin(1.4) / 9.81, rel=0.01)
    assert list(estimate.trust) == ["trusted", "extrapolated", "unreliable"]


def test_the_readme_s_picture_is_drawn(example):
    example(2)
    assert Path("beyond-the-data.png").exists()


def test_raw_bars_are_too_narrow_and_calibrated_ones_are_not(example):
    scores = example(3)["scores"]
    assert scores["raw"].coverage_90 < 0.7
    assert scores["calibrated"].coverage_90 == pytest.approx(0.9, abs=0.06)


def test_chosen_simulations_cut_the_error(example):
    errors = example(4)["errors"]
    assert errors[-1] < errors[0] / 3


def test_tin_shows_the_closed_shell_and_leaves_the_data(example):
    tin = example(5)["tin"].set_index("N")
    # AME2020 gives 12.6 MeV at N = 82 and 6.0 at N = 84.
    assert tin.S_2n_pred[[82, 84]].tolist() == pytest.approx([12.6, 6.0], abs=0.5)
    assert tin.trust.iloc[-1] == "unreliable"


def test_octupoles_shrink_the_aperture(example):
    off, on = example(6)["scan"].configurations.da_mean
    assert on < off
