"""The aperture surrogate on a scan of the real LHC, beside gradient boosting and the paper's transformer.

`--part scan` tracks, for about 40 core-minutes. The other parts read that scan, and keep their models.
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.common.measured import best_seconds
from benchmarks.common.runner import arguments
from caveat import aperture, load
from caveat.aperture.paper.rows import ray_rows
from caveat.aperture.paper.run import compare_on
from caveat.aperture.paper.scores import ray_scores
from caveat.aperture.study.sections import Paper
from caveat.studies.comparison.bars import estimate_bars
from caveat.studies.comparison.result import as_text

WORKING_POINT = {"chromaticity": 15, "octupole_current": 20}
FRESH_SEEDS = list(range(55, 61))
TEST_SHARE = 0.2


def lhc(data):
    return aperture.Study.from_dict(
        {
            "lattice": {"preset": "lhc", "files": "lattices/lhc/lhc_2024_injection_env.json.gz"},
            "errors": {"files": "lattices/lhc_errors/wise_injection_60seeds.npz"},
            "configurations": {"sampling": "random", "count": 1600, "long_turns": 10_000, "long_share": 0.06},
            "scan": {"turns": 1000, "angles": 11, "step": 1.0},
        },
        data,
    )


def split(folder):
    """The scan is in random order, so its last fifth is a fair test set."""
    data = aperture.ApertureData.read(folder / "scan").at()
    edge = round((1 - TEST_SHARE) * len(data))
    return data.select(np.s_[:edge]), data.select(np.s_[edge:])


def exact_rays(data):
    return aperture.PaperRows(data).table().query("not censored")


def default(file, data):
    if not file.exists():
        start = time.process_time()
        aperture.ApertureModel.fit(data).save(file)
        print(f"{file.stem}: {time.process_time() - start:.0f} core-seconds")
    return aperture.ApertureModel.load(file)


def boosting(training, rays):
    """The best of a few settings, by the error on a fifth of the training configurations."""
    known = exact_rays(training)
    names = list(known.columns.drop(["config", "threshold", "emittance_x", "emittance_y", "da", "censored"]))
    inner = known.config % 5 > 0
    tried = []
    for loss in ("squared_error", "absolute_error"):
        for leaves in (15, 63):
            for labels in (["beam", "seed"], None):
                options = {"loss": loss, "max_leaf_nodes": leaves, "categorical_features": labels}
                model = HistGradientBoostingRegressor(max_iter=500, early_stopping=False, **options)
                stages = model.fit(known[inner][names], known.da[inner]).staged_predict(known[~inner][names])
                errors = [np.abs(each - known.da[~inner]).mean() for each in stages]
                tried.append((min(errors), model.set_params(max_iter=int(np.argmin(errors)) + 1)))
    return min(tried, key=lambda pair: pair[0])[1].fit(known[names], known.da).predict(rays[names])


def transformer(file, training, steps):
    """On the tracked emittance alone, which is all that it is tested on."""
    if not file.exists():
        start = time.process_time()
        options = {"augment": False, "steps": steps, "fraction": 0.9, "rehearse": False}
        aperture.fit_paper_model(training, **options).save(file)
        print(f"{file.stem}: {time.process_time() - start:.0f} core-seconds")
    return load(file)


def coverage(band, truth):
    known = np.isfinite(truth)
    within = [(low <= truth) & (truth <= high) for low, high in map(band.interval, (0.68, 0.9, 0.95))]
    shares = " / ".join(f"{100 * each[known].mean():.1f}" for each in within)
    errors = (band.value - truth)[known]
    return f"MAE {np.abs(errors).mean():.2f}, bias {errors.mean():+.2f}, {shares} %"


def describe(model, test):
    surface, truth = model.predict(test.settings, test.turns), np.where(test.censored, np.nan, test.da)[:, 0]
    print(f"{len(test)} configurations at {test.turns.tolist()} turns")
    print("  ray:", coverage(surface.rays, truth))
    print("  mean:", coverage(surface.mean, truth.mean(axis=1)))
    print("  smallest:", coverage(surface.smallest, truth.min(axis=1)))


def accuracy(study, folder, options):
    training, test = split(folder)
    model, rays = default(folder / "default.caveat", training), exact_rays(test)
    bert = transformer(folder / "transformer.caveat", training, options.steps)
    bars = {name: column.to_numpy() for name, column in estimate_bars(bert, rays).items()}
    others = {"gradient boosting": {"mean": boosting(training, rays)}, "transformer": bars}
    others["transformer, dropout off"] = {"mean": bert.predict_members(rays, rate=0)[0]}
    print(as_text(ray_scores(model, test, rays, others)).to_string(index=False))
    describe(model, test)


def beyond(study, folder, options):
    """Trained to 10³ turns without the configurations that went on to 10⁴."""
    data = aperture.ApertureData.read(folder / "scan").at()
    long = np.isfinite(data.da[:, 0, 0, -1])
    model, test = default(folder / "short.caveat", data.select(~long, max_turns=1000)), data.select(long)
    print(model.state.law)
    describe(
        model, replace(test, turns=test.turns[-1:], da=test.da[..., -1:], censored=test.censored[..., -1:])
    )


def floor(study, folder, options, count=60):
    """Tracks some configurations again from starts that are a millionth of a σ further out."""
    first = aperture.Scan(folder / "scan")
    again = first.planned[first.configurations.status == "done"].tail(count).assign(shift=1e-6)
    second = aperture.scan(study, folder / "shifted", configurations=again, workers=options.jobs)
    one, other = (each.apertures(again.config, thresholds="1 m") for each in (first, second))
    apart = (one.da - other.da).abs()
    print(apart.groupby(one.turns).agg(["mean", "count"]), f"\nall: {apart.mean():.2f} σ")


def optimum(study, folder, options):
    """For each beam alone and for both. Neither the model nor either choice sees the fresh seeds."""
    data = aperture.ApertureData.read(folder / "scan").at()
    model = default(
        folder / "seeds.caveat", data.select(~data.settings.seed.isin(FRESH_SEEDS).to_numpy(), 1000)
    )
    running = {"workers": options.jobs, "progress": False}
    tunes = np.random.default_rng(0).uniform([62.1, 60.1], [62.5, 60.5], (100, 2))
    random = pd.DataFrame(tunes, columns=["qx", "qy"]).assign(**WORKING_POINT, turns=1000)
    on_both = aperture.confirm(model, random, study, folder / "random", seeds=1, **running)
    runs = aperture.Scan(folder / "random").configurations
    for name, beams in {"both": [1, 2], "beam1": [1], "beam2": [2]}.items():
        at = WORKING_POINT | ({} if name == "both" else {"beam": beams[0]})
        best = on_both if name == "both" else runs[runs.beam == beams[0]].nlargest(1, "da_mean")
        choices = {
            "with tracking": aperture.optimise(model, at, study=study, folder=folder / name, **running),
            "model alone": aperture.optimise(model, at),
            "best of 100": best,
        }
        table = pd.concat([each[list(random)][:1].assign(choice=label) for label, each in choices.items()])
        fresh = folder / f"{name}-fresh"
        table = aperture.confirm(model, table, study, fresh, seeds=FRESH_SEEDS, beams=beams, **running)
        print(f"{name}, on fresh seeds:\n{table.to_string(index=False)}")


def tables(study, folder, options):
    data = aperture.ApertureData.read(folder / "scan")
    (folder / "paper").mkdir(exist_ok=True)
    result = compare_on(data, Paper(steps=600, members=8, rows=50_000, search_rows=300), folder / "paper")
    print(result.comparison, as_text(result.accuracy).to_string(index=False), sep="\n")


def seconds(work):
    work()
    return best_seconds(work)


def speed(study, folder, options):
    """On the paper's surface of 44 angles and 19 bins. The transformer runs once a row, with no dropout."""
    training, test = split(folder)
    model = default(folder / "default.caveat", training)
    print(f"81 × 81 map: {seconds(lambda: aperture.tune_map(model, WORKING_POINT)):.2f} s")
    angles, turns = np.arange(1, 45) * np.pi / 90, np.geomspace(30, 10_000, 19).round()
    model = aperture.ApertureModel(model.state.model_copy(update={"angles": angles}))
    brief = {"steps": 1, "batch_size": 8, "passes": 2, "calibrate": False, "optimizer": "adam"}
    few = training.select(np.s_[:25], max_turns=55)
    bert = aperture.fit_paper_model(few, "transformer-paper", augment=False, progress=False, **brief)
    rows = ray_rows(
        test.settings.join(test.optics)[:1],
        angles,
        turns,
        threshold="1 m",
        emittance_x=2.5e-6,
        emittance_y=2.5e-6,
    )
    theirs = seconds(lambda: bert.predict_members(rows, rate=0))
    for count in (1, 100):
        ours = seconds(lambda count=count: model.predict(test.settings[:count], turns)) / count
        print(f"{count} at once: {1e3 * ours:.1f} ms; transformer {theirs:.2f} s, {theirs / ours:.0f} times")


def scan(study, folder, options):
    print(aperture.scan(study, folder / "scan", workers=options.jobs).summary())


if __name__ == "__main__":
    parts = {each.__name__: each for each in (scan, accuracy, beyond, floor, optimum, tables, speed)}
    parser = arguments(__doc__)
    parser.add_argument("--part", choices=parts, required=True)
    parser.add_argument("--steps", type=int, default=14_000, help="of the transformer: ten minutes' worth")
    options = parser.parse_args()
    if options.part != "speed":
        torch.set_num_threads(options.jobs)
    (options.results / "aperture").mkdir(parents=True, exist_ok=True)
    parts[options.part](lhc(options.data), options.results / "aperture", options)
