"""Runs the study into a folder, from which it resumes."""

from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from caveat.errors import CaveatError
from caveat.io import PathLike, stage, work_folder, write_table
from caveat.nuclear.study.findings import Findings
from caveat.nuclear.study.page import study_page
from caveat.nuclear.study.plan import SIZES, FitJob, Size, model_charts, plan_jobs
from caveat.studies import Fit, fingerprint, fit_once
from caveat.surrogate import Surrogate

FORMAT_VERSION = 1


def run_study(
    output: PathLike,
    masses: pd.DataFrame,
    sly4: pd.DataFrame | None = None,
    *,
    size: str | Size = "quick",
    jobs: int | None = None,
    random_state: int = 0,
    progress: bool = True,
) -> Findings:
    """`masses` says which nuclei are known, and fixes the liquid drop. `sly4` adds the second model.

    `size` is "quick" or "paper". `jobs` fits run at once; by default, one for each core.
    """
    if isinstance(size, str):
        if size not in SIZES:
            raise CaveatError(f"size must be {' or '.join(SIZES)}; got {size!r}.")
        size = SIZES[size]
    charts = model_charts(masses, sly4)
    planned = plan_jobs(charts, size)
    settings = {
        "nuclear_study": FORMAT_VERSION,
        "size": size._asdict(),
        "seed": random_state,
        "data": fingerprint(*charts.values()),
    }
    with work_folder(output, settings) as folder:
        fits: dict[str, dict[str, Fit]] = {job.data: {} for job in planned}
        with stage("Fitting the study's networks", progress) as advance:
            pool = Parallel(n_jobs=jobs or -1, batch_size=1, return_as="generator_unordered")
            for index, fit in pool(delayed(_fit)(folder, *each, random_state) for each in enumerate(planned)):
                fits[planned[index].data][planned[index].method] = fit
                advance(1 / len(planned))
        findings = Findings.of(charts, fits)
        for name, table in findings.tables().items():
            write_table(table, folder / f"{name}.csv")
        study_page(findings, size).save(folder / "report.html")
    return findings


def _fit(folder: Path, index: int, job: FitJob, seed: int) -> tuple[int, Fit]:
    model = Surrogate(**job.options, random_state=seed, progress=False)
    return index, fit_once(folder / "models", f"{job.data} {job.method}", model, job.x, job.y)
