"""What each way of making members must offer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from caveat.io.progress import Advance
from caveat.methods.pooled import Pooled
from caveat.methods.race import Race
from caveat.methods.sampling import Sampling
from caveat.training.data import TrainingSet
from caveat.training.folds import Folds
from caveat.training.network import Members, Network
from caveat.training.streams import Stream

CURVE_COLUMNS = ["step", "epoch", "training_rms", "held_out_rms"]


class Cut(NamedTuple):
    """A rehearsal: members are trained on the rows `train` and asked about the rows `test`."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Task:
    data: TrainingSet
    folds: Folds
    originals: np.ndarray
    """For each row, the first that has the same inputs and targets."""
    previous: Mapping[str, Network] = field(default_factory=dict)
    """For a warm start: the networks of an earlier fit, by their learners' labels."""

    @cached_property
    def distinct(self) -> np.ndarray:
        """False for a row that repeats an earlier one, which would make any target look free of noise."""
        return self.originals == np.arange(len(self.originals))

    def rng(self, stream: Stream) -> np.random.Generator:
        return stream.rng(self.folds.seed)


class Fitted(NamedTuple):
    network: Network
    held_out: Pooled
    """Of `folds.rows`, each by members that never saw its group."""
    finite_ensemble: float
    """The share of `between_members` by which the few members that left a row out are worse than all."""
    curve: np.ndarray | None = None
    """(checks, `CURVE_COLUMNS`)"""
    sampling: Sampling | None = None
    by_all: Pooled | None = None
    """`held_out` by all members, as a new row would be answered. Its mean is flattered; its variances not."""


class Learner(Protocol):
    cost: float
    """Rough seconds for `fit`; it only paces the progress bar."""

    @property
    def label(self) -> str: ...

    def fit(self, advance: Advance, race: Race) -> Fitted:
        """May raise `Outrun`, if the `race` shows that it can earn no weight."""

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        """After `fit`: the test rows of each cut in turn. Unless `thorough`, by cheaper members."""


def padded_rows(mask: np.ndarray) -> tuple[Tensor, Tensor]:
    """For each member, the positions where `mask` is true, padded to one length, and which are real."""
    counts = mask.sum(axis=1)
    rows = np.argsort(~mask, axis=1, kind="stable")[:, : counts.max()]
    return torch.from_numpy(rows.copy()), torch.from_numpy(np.arange(counts.max()) < counts[:, None])


class AskedRows:
    """Rows that are each put to the same number of members, as `asked`, (members, rows), says."""

    def __init__(self, x: Tensor, asked: np.ndarray) -> None:
        rows, real = padded_rows(asked)
        self.x = x[rows]
        by_row = torch.where(real, rows, len(x)).flatten().argsort(stable=True)
        self.answers = by_row[: int(real.sum())].reshape(len(x), -1).T

    def predict(self, network: Network) -> Pooled:
        members = network(self.x.to(next(network.buffers()).device))
        fields = (part.expand_as(members.mean).cpu().flatten(0, 1)[self.answers] for part in members)
        return Pooled.of(Members(*fields))


def cut_masks(cuts: list[Cut], copies: int, x: Tensor) -> tuple[np.ndarray, AskedRows]:
    """The training rows of `copies` members for each cut, and the test rows put to them."""
    used = np.zeros((len(cuts), len(x)), bool)
    for mask, cut in zip(used, cuts, strict=True):
        mask[cut.train] = True
    owner = np.repeat(np.arange(len(cuts)), [len(cut.test) for cut in cuts])
    asked = np.tile(owner == np.arange(len(cuts))[:, None], (copies, 1))
    return np.tile(used, (copies, 1)), AskedRows(x[np.concatenate([cut.test for cut in cuts])], asked)
