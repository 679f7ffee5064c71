"""A scan's jobs. Only a ring without optics is a result; a worker's own trouble is one to try again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from caveat.aperture.optics.linear import NoOptics
from caveat.aperture.scans.simulation import Result, Simulator
from caveat.aperture.study.file import Study
from caveat.campaigns import Outcome, Results
from caveat.errors import CaveatError

NO_OPTICS = "no optics"


class ScanJob:
    """Runs in a worker, which reads the study's files for itself."""

    def __init__(self, study: Study, fingerprint: dict[str, Any]) -> None:
        self.study, self.fingerprint = study, fingerprint

    @cached_property
    def simulator(self) -> Simulator:
        if self.study.fingerprint() != self.fingerprint:
            raise CaveatError("A worker must see the files that the scan began with; got other contents.")
        return Simulator(self.study)

    def __call__(self, settings: Mapping[str, Any]) -> Result | dict[str, str]:
        try:
            return self.simulator.track(settings)
        except NoOptics as reason:
            return {NO_OPTICS: str(reason)}


class JobResults(Results):
    """Stores a ring without optics as `failed`, and any error, such as a lack of memory, as `crashed`."""

    def add(self, outcomes: Iterable[Outcome]) -> None:
        super().add(map(_as_stored, outcomes))


def _as_stored(outcome: Outcome) -> Outcome:
    if NO_OPTICS in outcome.row:
        return Outcome(outcome.key, "failed", outcome.row[NO_OPTICS], outcome.seconds)
    return replace(outcome, status="crashed") if outcome.status == "failed" else outcome
