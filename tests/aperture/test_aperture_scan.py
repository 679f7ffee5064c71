"""Scans from Python and from the command line: their tables, their plots, and resuming them."""

import io
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from places import ROOT, STORED

pytest.importorskip("xtrack")

import aperture_peers as peers

from caveat import CaveatError
from caveat.aperture import Scan, Study, plot_aperture, plot_stability, scan
from caveat.aperture.scans import rays
from caveat.aperture.study.columns import COLUMNS
from caveat.aperture.study.sections import Grid
from caveat.campaigns.running import Results, Runner

STUDY = peers.small_ring(parameters=peers.RING, scan={"angles": 5, "step": 1, "max_radius": 22, "turns": 300})
CHOSEN = pd.DataFrame(
    {"qx": [4.27, 4.27, 9.3, 4.27], "turns": [3000, 3000, 300, 100], "shift": [0, 1e-6, 0, 0]}
)
TABLES = ("configurations", "particles", "apertures")
TOML = """
[lattice]
preset = "small_ring"
[configurations]
sampling = "random"
count = 12
[scan]
angles = 11
step = 1
turns = 5000
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return scan(STUDY, tmp_path_factory.mktemp("scan"), configurations=CHOSEN, workers=1, progress=False)


def test_the_aperture_ends_at_a_rays_first_loss():
    particles = rays.polar_grid(Grid(angles=3, step=2, max_radius=6))
    particles["1 m"] = [100, 40, 100, 100, 100, 100, 0, 100, 100]
    table = rays.apertures(particles, [40, 41], ["1 m"])
    assert table["da"].tolist() == [6, 6, 0, 2, 6, 0]
    assert table["censored"].tolist() == [True, True, False, False, True, False]
    np.testing.assert_allclose(np.degrees(table["angle"][:3]), [22.5, 45, 67.5])


def test_turn_bins_end_with_the_papers_twenty():
    bins = rays.turn_bins(Grid(), 500_000)
    assert bins[0] == 30
    assert [each // 1000 for each in bins[-20:]] == [1, 5, *range(10, 101, 10), *range(150, 501, 50)]
    assert rays.turn_bins(Grid(), 120) == [30, 55, 100, 120]


def test_a_failure_is_recorded_with_its_reason(result):
    table = result.configurations
    assert table["status"].tolist() == ["done", "done", "failed", "done"]
    assert table["reason"][2].startswith("a stop band")
    assert "1 failed" in result.summary()
    with pytest.raises(CaveatError, match=r"3 is not \(failed: a stop band"):
        result.particles(3)


def test_apertures_fall_with_turns_and_with_the_threshold(result):
    table = result.apertures(1)
    surface = table["da"].to_numpy().reshape(5, -1, 5)
    assert list(table["threshold"].unique()) == ["5 sigma", "5.7 sigma", "6.7 sigma", "11 sigma", "1 m"]
    assert (np.diff(surface, axis=1) <= 0).all()
    assert (np.diff(surface, axis=0) >= 0).all()
    assert (surface[:4, -1].max(axis=1) <= [5, 5.7, 6.7, 11]).all()
    assert (surface[:3, -1].min(axis=1) >= [4, 4, 5]).all()
    assert table["censored"].equals(table["da"] == 22)
    assert table["censored"].any()
    assert surface[-1, -1].mean() == result.configurations["da_mean"][0]


def test_a_short_run_is_the_start_of_a_long_one_and_a_shifted_one_is_not(result):
    long, shifted, short = (result.particles(config)["1 m"] for config in (1, 2, 4))
    assert short.equals(long.clip(upper=100))
    assert 0.5 < (long == shifted).mean() < 1
    assert result.apertures(turns=[50, 200]).groupby("config")["turns"].max().to_dict() == {
        1: 200,
        2: 200,
        4: 50,
    }


def test_the_files_carry_units_and_settings(result):
    stored = {name: pd.read_parquet(result.folder / f"{name}.parquet") for name in TABLES}
    pd.testing.assert_frame_equal(stored["apertures"], result.apertures())
    assert stored["apertures"].attrs["units"]["da"] == "sigma"
    assert stored["particles"].attrs["units"]["1 m"] == "turns"
    assert stored["configurations"].attrs["units"]["d2qx_djx2"] == "1/m^2"
    assert all(table.attrs["settings"]["study"]["scan"]["step"] == 1 for table in stored.values())


def test_no_parameter_can_take_a_columns_name(result):
    columns = {*result.configurations, *result.particles(), *result.apertures()}
    assert columns - {*STUDY.space, *result.thresholds} == COLUMNS


def test_a_workers_trouble_is_not_a_result(tmp_path, monkeypatch, run):
    """Here the worker finds other errors in the files than the scan began with."""
    study, folder, errors = tmp_path / "study.toml", tmp_path / "scan", tmp_path / "errors.tfs"
    stored = (STORED / "ring_scan" / "study.toml").read_text()
    study.write_text(stored + '[errors]\nfiles = "errors.tfs"\nrandom = {}')
    errors.write_text(text := "* NAME b3\n" + "".join(f"mb.{k} 1\n" for k in range(32)))

    def runner(*arguments, **options):
        errors.write_text(text.replace(" 1\n", " 2\n"))
        return Runner(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("caveat.aperture.scans.scanning.Runner", runner)
        code, _, err = run("aperture", "scan", study, "-o", folder, "--workers", 1, "-q")
    assert code == 1
    assert re.search("3 configurations did not finish.*files that the scan began with", err)
    errors.write_text(text)
    again = scan(study, folder, workers=1, progress=False)
    assert again.configurations["status"].tolist() == ["done", "failed", "done"]


def test_changed_settings_are_refused(result):
    with pytest.raises(CaveatError, match=r"scan\.angles was 5 and is now 6"):
        scan(STUDY.changed(scan={"angles": 6}), result.folder, configurations=CHOSEN, progress=False)
    with pytest.raises(CaveatError, match="configurations was"):
        scan(STUDY, result.folder, configurations=CHOSEN.assign(qx=4.28), progress=False)


def test_a_finished_scan_runs_nothing_again(result, monkeypatch):
    monkeypatch.delattr("caveat.aperture.scans.scanning.Runner")
    again = scan(STUDY, result.folder, configurations=CHOSEN, progress=False)
    assert again.configurations.equals(result.configurations)


def test_a_stored_scan_of_format_1_opens_whole_and_resumes(tmp_path):
    folder = shutil.copytree(STORED / "ring_scan", tmp_path / "scan")

    def assert_as_it_was(stored, names, **tolerance):
        tables = (stored.configurations, stored.particles(), stored.apertures())
        for name in names:
            found = pd.read_csv(io.StringIO(tables[TABLES.index(name)].to_csv(index=False)))
            expected = pd.read_csv(folder / f"{name}.csv")
            pd.testing.assert_frame_equal(found[expected.columns], expected, **tolerance)

    assert_as_it_was(Scan(folder), TABLES, check_exact=True)
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        database.execute("DELETE FROM outcomes WHERE key = '3'")
    assert Scan(folder).configurations["status"].tolist() == ["done", "failed", "waiting"]
    resumed = scan(folder / "study.toml", folder, workers=1, progress=False)
    # Another CPU rounds differently, which chaos shows in the stability times.
    assert_as_it_was(resumed, ["configurations"], rtol=1e-2)


def test_the_plots_show_the_tables(result):
    plane, curve = Figure().subplots(1, 2)
    plot_stability(plane, result, 1)
    plot_aperture(curve, result, [1, 4], "11 sigma")
    last = result.apertures(1, thresholds="1 m", turns=3000)["da"]
    np.testing.assert_allclose(np.hypot(*plane.lines[0].get_data()), last)
    np.testing.assert_array_equal(
        plane.collections[0].get_array().ravel(), result.particles(1)["1 m"].clip(1)
    )
    means = result.apertures(1, thresholds="11 sigma").groupby("turns")["da"].mean()
    np.testing.assert_allclose(curve.lines[0].get_xydata(), means.reset_index())
    with pytest.raises(CaveatError, match="got '6 sigma'"):
        plot_stability(plane, result, 1, "6 sigma")


def test_a_scan_killed_and_restarted_equals_an_unbroken_one(tmp_path, run):
    study, broken, whole = tmp_path / "study.toml", tmp_path / "broken", tmp_path / "whole"
    study.write_text(TOML)
    command = [
        sys.executable,
        "-m",
        "caveat",
        "aperture",
        "scan",
        study,
        "-o",
        broken,
        "--workers",
        "1",
        "-q",
    ]
    with subprocess.Popen(command, start_new_session=True) as process:
        while len(Results(broken).statuses()) < 2 and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert 2 <= (Scan(broken).configurations["status"] == "done").sum() < 12
    kept = Results(broken).outcomes()

    code, out, err = run("aperture", "scan", study, "-o", broken, "--workers", 2)
    assert code == 0
    assert re.search(f"{12 - len(kept)} configurations of 330 particles to track: up to about", err)
    assert "12 of 12 configurations are tracked" in out
    assert kept.items() <= Results(broken).outcomes().items()
    scan(study, whole, workers=1, progress=False)
    for name in TABLES:
        one, other = (pd.read_parquet(folder / f"{name}.parquet") for folder in (broken, whole))
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_the_command_names_a_mistake_and_can_stop_at_the_estimate(tmp_path, run):
    code, _, err = run("aperture", "scan", tmp_path / "absent.toml", "-o", tmp_path / "out")
    assert (code, "Cannot read" in err, (tmp_path / "out").exists()) == (1, True, False)
    example = ROOT / "examples" / "small_ring.toml"
    code, out, _ = run("aperture", "scan", example, "--estimate")
    assert code == 0
    assert out.startswith(f"{Study.read(example).configurations.count} configurations of 2,640 particles")


def test_a_worker_loads_neither_torch_nor_xtrack(result):
    program = f"""
import sys
from caveat.aperture import Simulator, Study, scan
Simulator(Study.from_dict({{"lattice": {{"preset": "small_ring"}}}}))({peers.RING | {"turns": 5}})
assert not {{"torch", "xtrack"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_python_in_the_manual_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "aperture.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert (tmp_path / "aperture.png").exists()
