"""The real tables that the benchmarks share, as (inputs, targets) data frames."""

import numpy as np
import pandas as pd

UCI = {
    "concrete": "concrete",
    "energy": "energy",
    "kin8nm": "kin8nm",
    "naval": "naval-propulsion-plant",
    "power": "power-plant",
    "protein": "protein-tertiary-structure",
    "wine": "wine-quality-red",
    "yacht": "yacht",
}
TABLES = ("airfoil", "composite", "xs", "matter_power")


def _positions(data, name, file):
    return np.loadtxt(data / "uci" / UCI[name] / file, dtype=int, ndmin=1)


def _frame(values, prefix):
    return pd.DataFrame(values).add_prefix(prefix)


def load(data, name):
    if name in UCI:
        values = np.loadtxt(data / "uci" / UCI[name] / "data.txt")
        return (
            _frame(values[:, _positions(data, name, "index_features.txt")], "x"),
            _frame(values[:, _positions(data, name, "index_target.txt")], "y"),
        )
    if name == "matter_power":
        folder = data / "tables" / name
        return (
            _frame(np.loadtxt(folder / "train_input_fidelity_0.txt"), "x"),
            _frame(np.loadtxt(folder / "train_output_fidelity_0.txt"), "y"),
        )
    file, separator, targets = {
        "airfoil": ("airfoil_self_noise.dat", "\t", 1),
        "composite": ("composite_material.csv", ",", 5),
        "xs": ("xs.csv", ",", 1),
    }[name]
    table = pd.read_csv(data / "tables" / file, sep=separator)
    return table.iloc[:, :-targets], table.iloc[:, -targets:]


def uci_split_count(data, name):
    return int(_positions(data, name, "n_splits.txt")[0])


def uci_split(data, name, split):
    """Training inputs and target, then test inputs and target, of a published split."""
    inputs, targets = load(data, name)
    x, y = inputs.to_numpy(), targets.to_numpy()[:, 0]
    train, test = (_positions(data, name, f"index_{part}_{split}.txt") for part in ("train", "test"))
    return x[train], y[train], x[test], y[test]


def model_chart(data):
    """Two models' binding energies per nucleon (MeV) on the SLy4 chart, and the nuclei AME2012 measured."""
    # Imported here because a peer's environment, which also reads this module, has no caveat.
    from caveat.nuclear import LiquidDrop, read_masses

    ame, sly4 = (read_masses(data / "nuclear" / file) for file in ("mass.mas12", "SLY4_all_nuclei.dat"))
    sly4 = sly4[sly4.N + sly4.Z >= 16].reset_index(drop=True)
    nuclei, nucleons = sly4[["N", "Z"]], sly4.N + sly4.Z
    measured = ame[ame.origin == "measured"].set_index(["N", "Z"]).index
    return nuclei.assign(
        sly4=sly4.binding_energy / nucleons,
        liquid_drop=LiquidDrop.fit(ame).binding_energy(sly4.N, sly4.Z) / nucleons,
        measured=pd.MultiIndex.from_frame(nuclei).isin(measured),
    )
