"""Runs a study's configurations into a folder, or takes up where an earlier run stopped."""

import hashlib
import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from caveat.aperture.kernel.devices import check_device
from caveat.aperture.scans import cost, rays
from caveat.aperture.scans.jobs import JobResults, ScanJob
from caveat.aperture.scans.results import FORMAT, PLANNED, Scan
from caveat.aperture.scans.resuming import check_scan, separated_magnets
from caveat.aperture.scans.simulation import Simulator
from caveat.aperture.study.file import Study
from caveat.aperture.study.sampling import configurations as choose
from caveat.campaigns import Results, Runner, usable_cores
from caveat.errors import CaveatError, CaveatWarning
from caveat.io import PathLike, say, stage, whole_file, work_folder


def scan(
    study: Study | PathLike,
    folder: PathLike,
    *,
    configurations: pd.DataFrame | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Scan:
    """Tracks every configuration that `folder` does not hold yet, and writes the Parquet tables there.

    `configurations` is a table to use in place of the study's own choice. `workers` is the number of cores,
    by default all, or one with a GPU; `scheduler` is a Dask scheduler's address, or a cluster, to use
    instead.
    """
    study = Study.of(study)
    if workers is not None and (workers < 1 or scheduler is not None):
        raise CaveatError(f"workers must be positive, and is not given with a scheduler; got {workers}.")
    if scheduler is None:
        check_device(study.scan.device)
    planned = choose(study, configurations)
    simulator, fingerprint = Simulator(study), study.fingerprint()
    limit = prepare_beams(simulator, planned["beam"], progress)
    settings = {
        "scan_format": FORMAT,
        "study": fingerprint,
        "configurations": hashlib.sha256(
            planned.to_csv(index=False, lineterminator="\n").encode()
        ).hexdigest(),
        "thresholds": rays.threshold_names(study.scan, limit),
    } | separated_magnets(simulator, planned["beam"])
    with work_folder(folder, settings) as place:
        with whole_file(place / PLANNED) as temporary:
            planned.to_parquet(temporary)
        check_scan(simulator, Scan(place))
        if len(waiting := planned.loc[Scan(place).unfinished.index]):
            _run(
                simulator,
                ScanJob(study, fingerprint),
                waiting,
                JobResults(place),
                workers,
                scheduler,
                progress,
            )
        result = Scan(place)
        result.write(place)
    if len(lost := result.unfinished):
        message = (
            f"{len(lost)} configurations did not finish ({lost['reason'].iloc[0]}). Scan again to retry them."
        )
        warnings.warn(message, CaveatWarning, stacklevel=2)
    return result


def estimate_cost(study: Study | PathLike, configurations: pd.DataFrame | None = None) -> cost.Cost:
    study = Study.of(study)
    simulator, planned = Simulator(study), choose(study, configurations)
    prepare_beams(simulator, planned["beam"], progress=False)
    return cost.estimate(simulator, planned)


def prepare_beams(simulator: Simulator, beams: Iterable[int], progress: bool) -> float:
    """Meets a lattice's mistakes before any worker starts. Gives the limit at which particles are lost."""
    limits = set()
    for number in sorted(set(beams)):
        say(f"Preparing beam {number}.", progress)
        limits.add(simulator.machine.beam(number).controls.limit)
        for remark in simulator.machine.remarks(number):
            warnings.warn(remark, CaveatWarning, stacklevel=3)
    if len(limits) > 1:
        raise CaveatError(f"The lines must share one XTRACK_GLOBAL_XY_LIMIT; got {sorted(limits)}.")
    return limits.pop()


def _run(
    simulator: Simulator,
    job: ScanJob,
    waiting: pd.DataFrame,
    results: Results,
    workers: int | None,
    scheduler: Any,
    progress: bool,
) -> None:
    jobs = {str(settings["config"]): settings for settings in waiting.to_dict("records")}
    # Each process would take its own share of a GPU's memory, and they would only take turns on it.
    cores = workers or (1 if simulator.study.scan.device == "cuda" else usable_cores())
    # With fewer configurations than cores, each shares its particles among several threads.
    local = {"workers": min(cores, len(jobs)), "threads": max(1, cores // len(jobs))}
    with Runner(job, **(local if scheduler is None else {"scheduler": scheduler}), timeout=None) as runner:
        if progress:
            sharing = cores if scheduler is None else max(runner.workers, 1)
            say(cost.estimate(simulator, waiting).describe(sharing))
        total = waiting["turns"].sum()
        with stage("Tracking", progress) as advance:
            runner.run(
                jobs, results, lambda done: advance(jobs[done.key]["turns"] / total), retry_failed=True
            )
