"""The Python in the docs runs, and the reference pages keep up with the code."""

import inspect
import re
from ast import literal_eval
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from places import ROOT
from typer.main import get_command

from caveat import Campaign, Surrogate
from caveat.cli import app


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def python_on(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL))


def shortened(code, slow, quick):
    assert slow in code
    return code.replace(slow, quick)


@pytest.mark.parametrize("page", ["README.md", "docs/tour.md", "docs/methods.md", "docs/targets.md"])
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_on(page), {})
    assert list(tmp_path.glob("*.caveat"))


def test_the_python_on_masses_runs_with_a_short_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = "MassModel.fit(masses[::10], network='mlp', steps=5,"
    exec(shortened(python_on("docs/nuclear.md"), "MassModel.fit(masses,", quick), {})
    assert (tmp_path / "tin.png").exists()


def test_the_python_on_the_aperture_surrogate_runs_with_a_table_for_its_scan():
    low, high = [62.1, 60.1, 0, -40], [62.5, 60.5, 30, 40]
    settings = pd.DataFrame(
        np.random.default_rng(0).uniform(low, high, (30, 4)),
        columns=["qx", "qy", "chromaticity", "octupole_current"],
    )
    grid = pd.MultiIndex.from_product([[0.4, 0.8, 1.2], [100, 1000]], names=["angle", "turns"])
    rays = settings.assign(beam=1).merge(grid.to_frame(index=False), how="cross")
    names = {"rays": rays.assign(da=20 - np.log(rays.turns) - 0.1 * rays.chromaticity + rays.angle)}
    exec(shortened(python_on("docs/aperture-surrogate.md"), 'fit("scan")', "fit(rays, steps=5)"), names)
    assert names["surface"].rays.value.shape == (2, 3, 2)


def names_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


@pytest.mark.parametrize("module", ["caveat", "caveat.aperture", "caveat.nuclear", "caveat.report.plots"])
def test_the_api_page_has_each_public_name_in_its_module_s_section(module):
    section = text_of("docs/api.md").split(f"\n## `{module}`\n")[1].split("\n## ")[0]
    assert not set(import_module(module).__all__) - names_in_code(section)


@pytest.mark.parametrize("kind", [Surrogate, Campaign])
def test_the_api_page_has_each_method(kind):
    # scikit-learn adds `set_fit_request` and its like to every estimator.
    public = {name for name in vars(kind) if not re.match(r"_|set_\w+_request", name)}
    assert not public - names_in_code(text_of("docs/api.md"))


def test_the_api_page_has_each_option_with_its_default():
    section = text_of("docs/api.md").split("\n### Options\n")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", section, re.MULTILINE)
    defaults = {name: each.default for name, each in inspect.signature(Surrogate).parameters.items()}
    assert {name: literal_eval(default) for name, default in listed} == defaults


def test_each_command_on_the_papers_page_has_the_options_that_it_is_given():
    lines = re.findall(r"(?:`|^)caveat ([^`#\n]+)", text_of("docs/papers.md"), re.MULTILINE)
    assert lines
    for line in lines:
        command, words = get_command(app), line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("-")} <= known, line
