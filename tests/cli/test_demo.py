import re
import tempfile

import pytest

from caveat.nuclear import MassModel, named

ROW = re.compile(r"^ *([A-Z][a-z]?\d+) +\d+ +(\S+) +(\S+) +\S+ +±(\S+) +(?:yes|no) +(\w+)$", re.MULTILINE)


def test_demo_walks_out_of_its_data(run, tmp_path, monkeypatch):
    trained, fit = [], MassModel.fit
    monkeypatch.setattr(
        MassModel, "fit", lambda rows, **options: trained.append(rows) or fit(rows, **options)
    )
    (own := tmp_path / "own").mkdir()
    monkeypatch.chdir(own)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code, out, err = run("demo")
    assert (code, len(trained), list(own.iterdir())) == (0, 1, [])

    error, coverage = map(float, re.search(r"Held-out error (\S+) MeV.*cover (\S+)%", out).groups())
    assert error < 0.35
    assert 87 < coverage < 94

    names, truth, predicted, bars, verdicts = zip(*ROW.findall(out), strict=True)
    assert named(names).merge(trained[0]).empty
    assert set(trained[0].origin) == {"measured"}
    assert list(dict.fromkeys(verdicts)) == ["trusted", "extrapolated", "unreliable"]
    assert float(bars[-1]) > 5 * float(bars[0])
    assert float(predicted[0]) == pytest.approx(float(truth[0]), abs=0.5)

    (report,) = tmp_path.glob("caveat-demo-*/report.html")
    assert err.rstrip().endswith(report.as_uri())
    page = report.read_text(encoding="utf-8")
    assert all(f"<td>{name}</td>" in page for name in names)
    trusted = re.search(r"trusted +(\d+) ", out.split("All ")[1])[1]
    assert f"On {trusted} trusted test rows" in page


@pytest.mark.parametrize("option", ["--plot", "-o"])
def test_demo_refuses_a_file_it_cannot_write_before_it_fits(run, tmp_path, option):
    code, out, err = run("demo", option, tmp_path / "absent" / "chart.png")
    assert (code, out) == (1, "")
    assert err.startswith("Error: The folder of the output must exist")
