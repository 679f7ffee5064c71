import re

import pytest

from caveat.nuclear import MassModel, named

ROW = re.compile(r"^ *([A-Z][a-z]?\d+) +\d+ +(\S+) +(\S+) +\S+ +±(\S+) +(?:yes|no) +(\w+)$", re.MULTILINE)


def test_demo_walks_out_of_its_data(run, tmp_path, monkeypatch):
    trained, fit = [], MassModel.fit
    monkeypatch.setattr(
        MassModel, "fit", lambda rows, **options: trained.append(rows) or fit(rows, **options)
    )
    monkeypatch.chdir(tmp_path)
    code, out, _ = run("demo")
    assert (code, len(trained), list(tmp_path.iterdir())) == (0, 1, [])

    error, coverage = map(float, re.search(r"Held-out error (\S+) MeV.*cover (\S+)%", out).groups())
    assert error < 0.35
    assert 87 < coverage < 94

    names, truth, predicted, bars, verdicts = zip(*ROW.findall(out), strict=True)
    assert named(names).merge(trained[0]).empty
    assert set(trained[0].origin) == {"measured"}
    assert list(dict.fromkeys(verdicts)) == ["trusted", "extrapolated", "unreliable"]
    assert float(bars[-1]) > 5 * float(bars[0])
    assert float(predicted[0]) == pytest.approx(float(truth[0]), abs=0.5)


def test_demo_refuses_a_plot_it_cannot_write_before_it_fits(run, tmp_path):
    code, out, err = run("demo", "--plot", tmp_path / "absent" / "chart.png")
    assert (code, out) == (1, "")
    assert err.startswith("Error: The folder of the output must exist")
