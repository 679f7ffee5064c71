"""What is declared for installing, and what a feature says where its library is missing."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from places import ROOT

from caveat import CaveatError, extras, read_table

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
FOR_USERS = [
    Requirement(line)
    for extra, lines in (PROJECT["optional-dependencies"] | {None: PROJECT["dependencies"]}).items()
    if extra != "dev"
    for line in lines
]


def pretend(monkeypatch, python, *missing):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=python))
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name in missing else True)


def test_every_imported_library_is_declared():
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Import(names=names):
                    imported |= {each.name.partition(".")[0] for each in names}
                case ast.ImportFrom(module=str(module), level=0):
                    imported.add(module.partition(".")[0])
    declared, homes = {canonicalize_name(each.name) for each in FOR_USERS}, packages_distributions()
    for module in imported - sys.stdlib_module_names:
        assert declared & set(map(canonicalize_name, homes.get(module, [module]))), module


def test_the_messages_know_which_libraries_an_install_on_3_15_leaves_out():
    later = {"python_version": "3.15"}
    brought = {each.name for each in FOR_USERS if not each.marker or each.marker.evaluate(later)}
    assert {each.name.replace("-", "_") for each in FOR_USERS if each.name not in brought} == (
        extras.ONLY_ON_3_14
    )


@pytest.mark.parametrize(
    ("python", "missing", "message"),
    [
        ((3, 14, 2), ["numba", "xtrack"], "numba, from the extra 'aperture'. In"),
        ((3, 15, 0), ["numba"], "numba, from the extra 'aperture'. In"),
        ((3, 15, 0), ["numba", "xtrack"], "xtrack, which has no build for Python 3.15 yet. With Python 3.14"),
    ],
)
def test_a_missing_extra_is_named_with_the_python_that_has_it(monkeypatch, python, missing, message):
    pretend(monkeypatch, python, *missing)
    with pytest.raises(CaveatError, match=rf'{message}.*pip install "\.\[aperture\]"$'):
        extras.require("aperture", "numba", "xtrack")


def test_hdf5_without_h5py_is_not_taken_for_damage(monkeypatch, tmp_path):
    pretend(monkeypatch, (3, 15, 0), "h5py")
    (tmp_path / "runs.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    with pytest.raises(CaveatError, match=r"runs\.h5: This needs h5py.*Python 3\.14.*pip install \.$"):
        read_table(tmp_path / "runs.h5")
