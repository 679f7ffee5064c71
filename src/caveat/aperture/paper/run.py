"""The whole dynamic-aperture paper: scan, active learning, transformer, comparison, tables and figures."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.paper.page import study_page
from caveat.aperture.paper.rows import HELD_ROWS, PaperRows, ray_rows
from caveat.aperture.paper.scores import ray_scores
from caveat.aperture.scans.results import Scan
from caveat.aperture.scans.scanning import scan
from caveat.aperture.study.file import Study
from caveat.aperture.study.sampling import configurations
from caveat.aperture.study.sections import Paper
from caveat.aperture.surrogate.data import LABELS, ApertureData
from caveat.aperture.surrogate.model import ApertureModel
from caveat.errors import CaveatError
from caveat.io import PathLike, work_folder, write_table
from caveat.studies import Comparison, compare, table_once
from caveat.surrogate import Surrogate, load

FORMAT_VERSION = 1
MIN_SETTINGS = 50
POOL_ANGLES = 4
SCORED_RAYS = 30_000
QUICK = {
    "lattice": {"preset": "small_ring"},
    "errors": {"seeds": 5},
    "configurations": {"sampling": "grid", "count": 240, "long_turns": 5000, "long_share": 0.2},
    "scan": {"turns": 1000, "angles": 22, "step": 1.0},
    "paper": {
        "chosen": 60,
        "rounds": 2,
        "steps": 400,
        "members": 4,
        "passes": 8,
        "rows": 20_000,
        "search_rows": 200,
    },
}


@dataclass(frozen=True)
class StudyResult:
    data: ApertureData
    comparison: Comparison
    model: ApertureModel
    """The default, trained on the same configurations as the transformer."""
    accuracy: pd.DataFrame


def run_study(
    study: Study | PathLike | None,
    output: PathLike,
    *,
    device: str = "cpu",
    progress: bool = True,
    **running: Any,
) -> StudyResult:
    """With no `study`, the quick one on the built-in ring. `running` are `workers` or `scheduler`."""
    study = read_study(study)
    paper, seed = study.paper or Paper(), study.configurations.random_seed
    with work_folder(
        output, {"aperture_study": FORMAT_VERSION, "study": study.fingerprint(), "paper": paper.model_dump()}
    ) as folder:
        scans = [scan(study, folder / "scan", progress=progress, **running)]
        for number, count in enumerate(map(len, np.array_split(range(paper.chosen), paper.rounds)), 1):
            if count:
                choose = partial(
                    _most_uncertain, study, scans, count, paper.candidates, seed + number, progress
                )
                chosen, _ = table_once(folder / "steps", f"round {number}", choose)
                scans.append(
                    scan(
                        study, folder / f"round-{number}", configurations=chosen, progress=progress, **running
                    )
                )
        data = ApertureData.read(scans[0], chosen=scans[1:])
        return compare_on(data, paper, folder, seed, device, progress)


def read_study(study: Study | PathLike | None) -> Study:
    study = Study.from_dict(QUICK) if study is None else Study.of(study)
    planned = configurations(study).drop(columns=["config", "turns", "shift", *LABELS])
    if (count := len(planned.drop_duplicates())) < MIN_SETTINGS or planned.empty:
        raise CaveatError(f"The study needs {MIN_SETTINGS} different settings to start from; got {count}.")
    return study


def compare_on(
    data: ApertureData, paper: Paper, folder: Path, seed: int = 0, device: str = "cpu", progress: bool = True
) -> StudyResult:
    """All that follows the tracking."""
    arguments, options = PaperRows(data).for_fit(paper.rows, np.random.default_rng(seed))
    options |= paper.model_dump(
        include={"network", "steps", "members", "passes", "search_rows"}, exclude_none=True
    )
    shared: dict[str, Any] = {"random_state": seed, "device": device, "progress": progress}
    comparison = compare(
        **arguments, **options, **shared, output=folder / "comparison", error="relative", by="turns"
    )
    rows, groups = comparison.rows, arguments["groups"]
    training = ~np.isin(data.groups, groups[rows.index])
    test = data.select(np.isin(data.groups, groups[rows.index[rows.part == "test"]])).at()
    if not (file := folder / "aperture.caveat").exists():
        ApertureModel.fit(data.select(training), **shared).save(file)
    model, transformer = ApertureModel.load(file), load(folder / "comparison" / "steps" / "dropout.caveat")

    def score() -> pd.DataFrame:
        rays = PaperRows(test).table()
        rays = rays[~rays.censored & (rays.turns >= model.state.turns[0])]
        rays = rays.sample(min(len(rays), SCORED_RAYS), random_state=seed)
        plain = {"mean": transformer.predict_members(rays, rate=0)[0]}
        return ray_scores(model, test, rays, {f"{paper.network}, augmented": plain})

    accuracy, _ = table_once(folder / "steps", "accuracy", score)
    write_table(accuracy, folder / "accuracy.csv")
    study_page(data, comparison, model, accuracy).save(folder / "report.html")
    return StudyResult(data, comparison, model, accuracy)


def _most_uncertain(
    study: Study, scans: list[Scan], count: int, each: int, seed: int, progress: bool
) -> pd.DataFrame:
    """The paper's rule: of random candidates, those whose rays vary most between dropout's passes.

    The network sees only the settings, as optics would have to be computed for every candidate.
    """
    data = ApertureData.read(*scans).at()
    arguments, options = PaperRows(data, augmented=False).for_fit(HELD_ROWS, np.random.default_rng(seed))
    options["inputs"] = [*data.settings, "angle", "turns"]
    options["categorical"].remove("threshold")
    model = Surrogate("dropout", passes=32, calibrate=False, random_state=seed, progress=progress, **options)
    model.fit(**arguments)

    names = list(data.settings)
    plan = {"sampling": "random", "count": min(each * count, 10**6), "seeds_per_setting": None, "table": None}
    on_grid = study.configurations.sampling == "grid"
    space = {
        name: each.values() for name, each in study.space.items() if on_grid and not isinstance(each, list)
    }
    drawn = configurations(study.changed(configurations=plan | {"random_seed": seed}, parameters=space))[
        names
    ]
    planned = pd.MultiIndex.from_frame(pd.concat([each.planned[names] for each in scans]))
    candidates = drawn[~pd.MultiIndex.from_frame(drawn).isin(planned)].drop_duplicates(ignore_index=True)
    if len(candidates) < count:
        raise CaveatError(
            f"A round needs {count} configurations that are not yet tracked; got {len(candidates)}."
        )
    angles = data.angles[np.linspace(0, len(data.angles) - 1, POOL_ANGLES).astype(int)]
    variance = model.estimate(ray_rows(candidates, angles, [study.scan.turns])).std ** 2
    return candidates.iloc[np.argsort(-variance.reshape(len(candidates), -1).mean(axis=1))[:count]]
