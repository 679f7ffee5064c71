"""Lets a fit go on from an earlier one, whose rows come first in its table."""

import warnings
from dataclasses import replace

import torch

from caveat.encoding.inputs import Cells, InputEncoder
from caveat.encoding.limits import Ranges
from caveat.encoding.targets import TargetEncoder
from caveat.errors import CaveatWarning
from caveat.model.preparation import Prepared, plan_task
from caveat.model.recoding import Recoding
from caveat.model.scales import choose_logs
from caveat.model.simulated import digest, row_keys
from caveat.model.state import Model
from caveat.options import Options, for_each_target
from caveat.training.network import Network


def warm_started(table: Prepared, previous: Model, options: Options) -> Prepared:
    """With the earlier folds, and with the earlier weights unless they saw a row that is now held out."""
    if not _comes_first(previous, table):
        message = "This fit starts afresh, not from the last: its rows do not come first."
        warnings.warn(message, CaveatWarning, stacklevel=3)
        return table
    targets, data, groups = table.targets, table.task.data, table.task.folds.groups
    same = previous.targets.names == targets.names and not targets.baseline
    if same and (previous.targets.log != targets.log).any():
        asked = for_each_target(options.log_target, targets.names, "log_target")
        log = choose_logs(asked, data.x, data.origins, table.y, groups, previous.targets.log)
        if log != list(targets.log):
            targets = TargetEncoder.fit(targets.names, table.y, table.terms, [], log)
            data = replace(data, y=torch.from_numpy(targets.encode(table.y, table.terms)))
            limits, censored = options.limits_of(targets.names), data.censored.numpy()
            ranges = Ranges.of(limits, data.x.numpy(), table.y, censored, table.designs, targets.log)
            table = replace(table, ranges=ranges)
    task = plan_task(data, table.designs, groups, table.samples, previous.simulated.seed)
    if previous.simulated.keeps_its_folds(task.folds):
        task = replace(task, previous=_carried_over(previous, table.inputs, targets))
    return replace(table, targets=targets, task=task)


def _comes_first(previous: Model, table: Prepared) -> bool:
    earlier, inputs, frame = previous.simulated, previous.inputs, table.source.frame
    if not set(inputs.columns.needed) <= set(frame):
        return False
    cells = Cells.read(frame.iloc[table.rows[: earlier.rows]], inputs.columns)
    return digest(row_keys(cells, inputs)) == earlier.inputs_digest


def _carried_over(previous: Model, inputs: InputEncoder, targets: TargetEncoder) -> dict[str, Network]:
    ensemble, recoding = (
        previous.ensemble,
        Recoding.between(previous.inputs, inputs, previous.targets, targets),
    )
    if recoding is None or ensemble.sampling is not None:
        return {}
    carried = zip(ensemble.labels, map(recoding.carry, ensemble.networks), strict=True)
    return {label: network for label, network in carried if network is not None}
