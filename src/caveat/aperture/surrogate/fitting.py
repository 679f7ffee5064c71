"""Fits the default aperture model: train on folds, calibrate each quantity, and rehearse."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import special
from torch import Tensor

from caveat.aperture.surrogate.bars import Bars, Truth
from caveat.aperture.surrogate.data import ApertureData
from caveat.aperture.surrogate.encoding import Encoding, rays_of
from caveat.aperture.surrogate.hazard import ANY_SEED, Hazards, ranked_probability_loss
from caveat.aperture.surrogate.scaling import ScalingLaw
from caveat.aperture.surrogate.state import MEAN, RAYS, ROUGH, SMALLEST, State, moments, rough_angles
from caveat.aperture.surrogate.survival import Moments
from caveat.errors import CaveatError
from caveat.io import Advance, stage
from caveat.model import Contents
from caveat.surrogate import Surrogate
from caveat.training import Body, Folds, Schedule, TrainingMasks, TrainingSet, torch_generator, train

MIN_GROUPS = 20
"""For a turn bin to be learned. Fewer could not support a 95 % interval, and the law serves better."""
FOLDS, REPEATS = 4, 2
CONFIGURATIONS, STEPS = (30, 300, 1500, 10_000), (300, 800, 2000, 6000)
WIDTH = 48
BATCH_SIZE = 128
LEARNING_RATE = 0.02
SEED_DROPOUT = 0.3
ALIKE_RUNS = 0.02
"""Turn bins share a domain model if their configurations differ by no more than this share."""
MAX_CALIBRATED = 2000
MAX_WATCHED_RAYS = 3000
INDEPENDENCES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)


def fit_state(data: ApertureData, steps: int | None, seed: int, device: str, progress: bool) -> State:
    """`data` has one threshold."""
    data, rng = _with_enough_groups(data), np.random.default_rng(seed)
    encoding, groups = Encoding.fit(data), data.groups
    if not encoding.radius > 0:
        raise CaveatError("An aperture model needs apertures above zero; got none.")
    x, da, censored = (
        encoding.configurations(data.settings),
        data.da[:, 0] / encoding.radius,
        data.censored[:, 0],
    )
    domain_models = _fit_domain_models(data, seed, device, progress)

    calibrated = _calibration_sample(data, rng)
    withheld = np.isin(np.arange(groups.max() + 1), groups[calibrated])
    left_out = Folds(groups, withheld, calibrated, seed).left_out(FOLDS, REPEATS)
    network = Hazards.initial(
        len(left_out), encoding.detuning(data), len(encoding.seeds), data.turns, WIDTH, torch_generator(rng)
    )

    def held_out(
        rows: np.ndarray, find: Callable[[Hazards, Tensor], dict[str, Moments]]
    ) -> dict[str, Moments]:
        return _by_own_members(network, x[rows], left_out[:, rows], find)

    with stage("Training the aperture model", progress) as advance, torch.enable_grad():
        _train(network.to(device), x, data, da, left_out, steps, rng, advance)
    network.cpu()

    turns, angles = data.turns.tolist(), data.angles
    truths = _truths(da[calibrated], censored[calibrated], groups[calibrated])

    def smallest_error(independence: float) -> float:
        rows = calibrated[:300]
        found = held_out(rows, lambda members, x: moments(members, x, angles, turns, independence))
        return float(np.nanmean(np.abs(found[SMALLEST].centre.numpy() - truths[SMALLEST].da[: len(rows)])))

    with stage("Calibrating", progress):
        independence = min(INDEPENDENCES, key=smallest_error)

        def quantities(members: Hazards, x: Tensor) -> dict[str, Moments]:
            rough = moments(members, x, rough_angles(angles), turns, None)[MEAN]
            return moments(members, x, angles, turns, independence) | {ROUGH: rough}

        known = held_out(calibrated, quantities)
        unknown = held_out(
            calibrated, lambda members, x: quantities(members, x.index_fill(1, torch.tensor(0), ANY_SEED))
        )
        step, finite_ensemble = _radial_step(da), 1 / REPEATS - 1 / len(left_out)
        bars = {
            name: Bars.fit(
                known[name].by_row(),
                unknown[name].by_row(),
                truth,
                finite_ensemble,
                _new_seed_factor(_seed_count(data)),
                step * (name in (RAYS, SMALLEST)),
                rng,
            )
            for name, truth in truths.items()
        }
    law = ScalingLaw.fit(data.turns, truths[MEAN].da)
    fixed = data.settings.drop(columns=data.numbers)
    return State(
        encoding=encoding,
        network=network,
        angles=angles,
        turns=data.turns,
        threshold=data.thresholds[0],
        emittance=data.emittance,
        edge=float(data.da[data.censored].max()) if data.censored.any() else None,
        independence=independence,
        bars=bars,
        law=law and law.rehearsed(data.turns, known[MEAN].centre.numpy(), truths[MEAN].da),
        scouts=domain_models,
        fixed={name: column.iloc[0] for name, column in fixed.items() if column.nunique() == 1},
        ranges={name: (data.settings[name].min(), data.settings[name].max()) for name in data.numbers},
        configurations=len(data),
    )


def _with_enough_groups(data: ApertureData) -> ApertureData:
    """Drops the turn bins that too few settings reached, and the configurations that are then empty."""
    exact = (np.isfinite(data.da[:, 0]) & ~data.censored[:, 0]).any(axis=1) & data.representative[:, None]
    groups = data.groups
    counts = np.array([len(np.unique(groups[rows])) for rows in exact.T])
    if not (bins := counts >= MIN_GROUPS).any():
        raise CaveatError(
            f"An aperture model needs {MIN_GROUPS} different settings with a ray that is not censored; "
            f"got {counts.max()}."
        )
    data = replace(data, turns=data.turns[bins], da=data.da[..., bins], censored=data.censored[..., bins])
    return data.select(np.isfinite(data.da).any(axis=(1, 2, 3)))


def _calibration_sample(data: ApertureData, rng: np.random.Generator) -> np.ndarray:
    """Configurations in random order, with up to `MAX_CALIBRATED` of each length of run."""
    order = rng.permutation(np.flatnonzero(data.representative))
    lengths = np.isfinite(data.da[order, 0]).any(axis=1).sum(axis=1)
    return rng.permutation(np.concatenate([order[lengths == each][:MAX_CALIBRATED] for each in set(lengths)]))


def _train(
    network: Hazards,
    x: Tensor,
    data: ApertureData,
    da: np.ndarray,
    left_out: np.ndarray,
    steps: int | None,
    rng: np.random.Generator,
    advance: Advance,
) -> None:
    angles, device = len(data.angles), str(network.output.device)
    y, censored = (torch.from_numpy(each.reshape(-1, len(data.turns))) for each in (da, data.censored[:, 0]))
    rays = TrainingSet(rays_of(x, data.angles), y, censored, x.shape[1])
    # Neighbouring rays say much the same, so the configurations set how much there is to learn.
    steps = steps or round(np.interp(math.log(len(data)), np.log(CONFIGURATIONS), STEPS))
    schedule = Schedule(steps, BATCH_SIZE, LEARNING_RATE, loss=ranked_probability_loss, checks=10, patience=5)
    watched = [rng.choice(np.flatnonzero(rows.repeat(angles)), MAX_WATCHED_RAYS // 4) for rows in left_out]
    sample = rays.rows(np.array(watched))

    def score(members: Body) -> float:
        losses = ranked_probability_loss(
            members(sample.x.to(device)), sample.y.to(device), sample.censored.to(device)
        )
        return float(losses.nanmean())

    masks = TrainingMasks({"seed": SEED_DROPOUT}, False, (len(left_out), BATCH_SIZE), rng, device)
    train(
        network,
        rays,
        torch.from_numpy(~left_out.repeat(angles, axis=1)),
        schedule,
        rng,
        score,
        advance,
        masks,
    )


def _by_own_members(
    network: Hazards, x: Tensor, left_out: np.ndarray, find: Callable[[Hazards, Tensor], dict[str, Moments]]
) -> dict[str, Moments]:
    """Each configuration's quantities, by the members that left it out."""
    sets, which = np.unique(left_out.T, axis=0, return_inverse=True)
    found = [
        find(
            network.joined([network.member(index) for index in np.flatnonzero(members).tolist()]),
            x[which == place],
        )
        for place, members in enumerate(sets)
    ]
    order = np.argsort(which, kind="stable").argsort()
    return {
        name: Moments(
            *(torch.cat(parts)[order] for parts in zip(*(each[name] for each in found), strict=True))
        )
        for name in found[0]
    }


def _truths(da: np.ndarray, censored: np.ndarray, groups: np.ndarray) -> dict[str, Truth]:
    mean = Truth(da.mean(axis=1), censored.max(axis=1), groups)
    return {
        RAYS: Truth(
            da.reshape(-1, da.shape[2]), censored.reshape(-1, da.shape[2]), groups.repeat(da.shape[1])
        ),
        MEAN: mean,
        SMALLEST: Truth(da.min(axis=1), censored.min(axis=1), groups),
        ROUGH: mean,
    }


def _radial_step(da: np.ndarray) -> float:
    values = np.unique(da[np.isfinite(da)][:100_000].round(5))
    return float(np.median(np.diff(values))) if len(values) > 1 else 0.0


def _fit_domain_models(data: ApertureData, seed: int, device: str, progress: bool) -> dict[int, Contents]:
    """One for each length of run, as long runs may cover only a part of the settings."""
    means = torch.from_numpy(data.da[:, 0]).nanmean(dim=1).numpy()
    tracked, models, start = np.isfinite(means).sum(axis=0), {}, 0
    settings = data.settings.drop(columns="seed") if _seed_count(data) > 1 else data.settings
    while start < len(tracked):
        differing = (np.isfinite(means) != np.isfinite(means[:, start, None])).sum(axis=0)
        end = start + int(np.argmax(np.append(differing[start:] > ALIKE_RUNS * tracked[start], True)))
        model = Surrogate(
            network="mlp",
            inputs=list(settings),
            categorical=["beam"] * ("beam" in settings),
            log_target=False,
            limits=(None, None),
            members=4,
            device=device,
            random_state=seed,
            progress=progress,
        )
        model.fit(settings, means[:, end - 1], data.groups, representative=data.representative)
        models[int(data.turns[end - 1])], start = model.contents_, end
    return models


def _seed_count(data: ApertureData) -> int:
    return data.settings.seed.nunique() if "seed" in data.settings else 0


def _new_seed_factor(seeds: int) -> float:
    """From the variance among the tracked seeds to a squared scale that holds for one more."""
    if seeds < 2:
        return 1.0
    return (seeds + 1) / (seeds - 1) * float(special.stdtrit(seeds - 1, 0.95) / special.ndtri(0.95)) ** 2
