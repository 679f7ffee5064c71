"""Keeps prepared lattices on disk, since Xsuite takes many seconds to load and slice a large one."""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from caveat.aperture.lattice.beams import Beam, KernelBeam
from caveat.aperture.study.file import Study
from caveat.errors import CaveatError
from caveat.io import whole_file

PREPARERS = ("kernel", "lattice", "study", "tracking")
"""The packages whose sources a prepared lattice depends on."""


def prepared(study: Study, beam: int) -> Beam:
    if study.scan.backend == "xtrack":
        return _prepare(study, beam)
    name = _name(study, beam)
    try:
        path = user_cache_path("caveat") / "lattices" / name
        if stored := _load(path):
            return stored
        path.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(path.with_suffix(".lock")).acquire()
    except OSError, RuntimeError:
        # The home folder cannot be written in, or there is none.
        return _prepare(study, beam)
    with held:
        result = _load(path) or _prepare(study, beam)
        if isinstance(result, KernelBeam):
            arrays: dict = {}
            description = json.dumps(result.model_dump(context=arrays))
            # A full disk costs the next run some time, and nothing more.
            with suppress(CaveatError, SafetensorError), whole_file(path) as temporary:
                save_file(arrays, temporary, metadata={"beam": description})
    return result


def _prepare(study: Study, beam: int) -> Beam:
    # Importing xtrack takes longer than reading a prepared lattice.
    from caveat.aperture.lattice.preparation import prepare

    return prepare(study, beam)


def _name(study: Study, beam: int) -> str:
    key = [study.fingerprint("lattice", "errors"), study.variables, beam, version("xtrack")]
    key += [each.version for each in distributions(name="cpymad")]
    files = (path for name in PREPARERS for path in Path(__file__).parents[1].glob(f"{name}/**/*.py"))
    sources = b"".join(path.read_bytes() for path in sorted(files))
    digest = hashlib.sha256(json.dumps(key).encode() + sources).hexdigest()[:32]
    return f"{digest}.safetensors"


def _load(path: Path) -> KernelBeam | None:
    try:
        with safe_open(path, framework="numpy") as file:
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            return KernelBeam.model_validate(json.loads(file.metadata()["beam"]), context=arrays)
    except OSError, SafetensorError, ValueError:
        return None
