"""The loop of a campaign. Each step is decided from the folder alone, so a run may be killed anywhere."""

import numpy as np
import pandas as pd

from caveat.campaigns.ledger import BUDGETED, CHECK, CHOSEN, INITIAL, START, WAITING
from caveat.campaigns.models import checks, measure
from caveat.campaigns.page import status_page
from caveat.campaigns.plan import MIN_ROWS
from caveat.campaigns.session import Session
from caveat.campaigns.status import CURVE, STATE, Status, read_status, spent
from caveat.design.rules import MAX_CHOSEN, TooFewCandidates
from caveat.errors import CaveatError
from caveat.surrogate import Surrogate

MIN_CHECKS_TO_STOP = 10


def run_rounds(session: Session, retry_failed: bool) -> Surrogate:
    _set_state(session, "running")
    table = session.ledger.table()
    runs = table[(table.origin != START) & (table.status != WAITING)]
    # If nothing ever worked, the simulator was at fault, and has been put right since.
    if retry_failed or not (runs.status == "done").any():
        session.simulate(runs.simulation[runs.status != "done"])
    _plan_design(session)
    while not (ending := _round(session)):
        pass
    model = session.models.final(session.ledger.table())
    session.say(_set_state(session, ending).headline())
    return model


def _plan_design(session: Session) -> None:
    """The check rows come first, so that nothing else has thinned what they are drawn from."""
    plan, table = session.plan, session.ledger.table()
    counts, left = table.origin.value_counts(), plan.budget - spent(table)
    left -= _plan_random(session, CHECK, min(plan.check_count - counts.get(CHECK, 0), left))
    if not table.origin.isin([INITIAL, CHOSEN]).any():
        wanted = plan.initial_count(len(session.origin.names), counts.get(START, 0))
        _plan_random(session, INITIAL, min(wanted, left))


def _round(session: Session) -> str:
    """Simulates, learns and plans the next batch; or says why the campaign is over."""
    plan, table = session.plan, session.catch_up()
    runs = table[table.origin.isin(BUDGETED) & (table.status != WAITING)]
    rows = table[table.origin != CHECK]
    if len(runs) >= MIN_ROWS and not (runs.status == "done").any():
        _set_state(session, "no simulation succeeded")
        raise CaveatError(f"All {len(runs)} simulations failed. The first: {runs.reason.iloc[0]}")
    left = plan.budget - len(runs)
    size = min(plan.batch_size(len(rows), session.runner.workers), left, MAX_CHOSEN)
    if not session.can_learn(rows):
        if _plan_random(session, INITIAL, size):
            return ""
        _set_state(session, "too few results")
        counts = rows[plan.targets].count()
        raise CaveatError(
            f"Learning needs {MIN_ROWS} values of each target besides the check rows; got {counts.min()} of "
            f"{counts.idxmin()}. Raise the budget, or offer more points."
        )
    model = session.models.working(table)
    if _record_errors(session, model, table):
        return "target error reached"
    if left <= 0:
        return "budget spent"
    chosen = _choose(session, model, size)
    if chosen.empty:
        return "no new points left"
    session.ledger.plan(chosen, CHOSEN)
    return ""


def _plan_random(session: Session, origin: str, count: int) -> int:
    if count <= 0:
        return 0
    draw = session.origin.spread if origin == INITIAL else session.origin.candidates
    points = session.unseen(draw(int(count), _generator(session)))
    # A small pool must keep most of its rows for learning.
    points = points[: min(count, len(points) // 3) if origin == CHECK else count]
    if len(points):
        session.ledger.plan(points, origin)
    return len(points)


def _choose(session: Session, model: Surrogate, size: int) -> pd.DataFrame:
    candidates = session.unseen(session.origin.candidates(size, _generator(session)))
    while size := min(size, len(candidates)):
        try:
            return candidates.iloc[model.suggest(candidates, size, rule=session.plan.rule)]
        except TooFewCandidates as few:
            size = few.available
    return candidates[:0]


def _record_errors(session: Session, model: Surrogate, table: pd.DataFrame) -> bool:
    """Whether the target is reached. A standard error of margin offsets stopping at the first lucky round."""
    ledger, simulations = session.ledger, int(((table.origin != START) & (table.status != WAITING)).sum())
    earlier = [line for line in ledger.read(CURVE, []) if line["simulations"] < simulations]
    place = {
        "round": earlier[-1]["round"] + 1 if earlier else 0,
        "simulations": simulations,
        "rows": model.summary_.rows - model.summary_.skipped,
    }
    lines = measure(model, checks(table), ledger.inputs)
    ledger.write(CURVE, earlier + [place | line for line in lines])
    for message in _set_state(session, "running").latest():
        session.say(f"Round {place['round']}, {simulations:,} simulations. {message}")
    bounds = {
        line["target"]: line["rmse"] + line["rmse_error"]
        for line in lines
        if line["checks"] >= MIN_CHECKS_TO_STOP
    }
    wanted = session.plan.target_errors()
    return bool(wanted) and all(bounds.get(name, np.inf) <= error for name, error in wanted.items())


def _set_state(session: Session, state: str) -> Status:
    ledger = session.ledger
    ledger.write(STATE, {"state": state, "budget": session.plan.budget})
    status = read_status(ledger.folder)
    status_page(status, ledger.folder.name).save(ledger.folder / "status.html")
    return status


def _generator(session: Session) -> np.random.Generator:
    return np.random.default_rng([session.plan.seed, len(session.ledger.points()), 11])
