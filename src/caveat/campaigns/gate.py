"""The trust gate: the surrogate answers where it can be trusted, and the simulator everywhere else."""

import numpy as np
import pandas as pd

from caveat.campaigns.ledger import QUERY, START, WAITING
from caveat.campaigns.session import Session
from caveat.errors import CaveatError
from caveat.estimate import TRUSTED
from caveat.model.tolerance import read_tolerance
from caveat.options import Tolerance
from caveat.surrogate import Surrogate
from caveat.uncertainty.student_t import check_level

ENDS = ("", "_lower", "_upper")


def answer_columns(targets: list[str]) -> list[str]:
    return [*(f"{name}{end}" for name in targets for end in ENDS), "source", "reason"]


def answer_queries(
    session: Session,
    queries: pd.DataFrame,
    tolerance: Tolerance,
    level: float,
    model: Surrogate | None,
    retry_failed: bool,
) -> pd.DataFrame:
    targets = session.plan.targets
    check_level(level)
    read_tolerance(tolerance, targets)
    table = session.ledger.table()
    if model is None and session.can_learn(table):
        model = session.models.final(table)
    if model is not None and sorted(model.targets_) != sorted(targets):
        raise CaveatError(f"The model must predict {', '.join(targets)}; got {', '.join(model.targets_)}.")

    keys = session.keys(queries)
    answers = pd.DataFrame(np.nan, queries.index, answer_columns(targets)).assign(
        source="surrogate", reason="there is no model yet"
    )
    trusted = np.zeros(len(queries), bool)
    if model is not None:
        estimate = model.estimate(queries, tolerance, level)
        trusted, answers["reason"] = estimate.trust == TRUSTED, estimate.trust_reason
        fields = {"": estimate.mean.reshape(estimate.centre.shape)}
        fields["_lower"], fields["_upper"] = estimate.bounds(level)
        for end, values in fields.items():
            answers[[f"{name}{end}" for name in model.targets_]] = np.where(trusted[:, None], values, np.nan)

    known = session.keys(table[table.status == "done"])
    if len(new := session.unseen(queries[~trusted])):
        session.ledger.plan(new, QUERY)
        table = session.ledger.table()
    unsettled = (
        (table.status != "done") & (table.origin != START) if retry_failed else table.status == WAITING
    )
    needed = np.isin(session.keys(table), keys[~trusted]) & unsettled
    table = session.simulate(table.simulation[needed])

    # A result beats any prediction, and of several for one point the first that succeeded stands.
    table = table[table.status != WAITING].sort_values(
        "status", key=lambda each: each != "done", kind="stable"
    )
    stored = table.set_axis(session.keys(table))
    stored = stored[~stored.index.duplicated()].reindex(keys).set_axis(queries.index)
    done, lacking = (stored.status == "done").to_numpy(), ~trusted & (stored.status != "done").to_numpy()
    for name in targets:
        for end in ENDS:
            answers.loc[done, f"{name}{end}"] = stored[name][done]
    earlier = done & np.isin(keys, known)
    answers["source"] = np.select([earlier, done, lacking], ["stored", "simulation", "none"], "surrogate")
    answers["reason"] = np.select(
        [earlier, keys == 0, lacking],
        ["", "an input is missing or not a number", stored.reason],
        answers.reason,
    )
    return answers
