"""The study's data sets, and the fits that it makes of them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.nuclear.liquid_drop import LIGHTEST, LiquidDrop
from caveat.nuclear.masses import MEASURED
from caveat.nuclear.nuclei import chart

DEFAULT = "default"
PARABOLA = "parabola"
MIN_KNOWN = 100


class Size(NamedTuple):
    members: int
    """Networks, snapshots and passes alike."""
    epochs: int
    dropout_epochs: int
    snapshot_every: int
    parabola_epochs: int


SIZES = {"paper": Size(100, 15_000, 30_000, 1000, 2000), "quick": Size(20, 150, 300, 10, 500)}


class FitJob(NamedTuple):
    data: str
    method: str
    options: dict[str, Any]
    x: pd.DataFrame
    y: pd.Series


def model_charts(masses: pd.DataFrame, sly4: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """For each model: N, Z, its `energy` per nucleon in keV, and whether the nucleus is `known`."""
    known = masses.loc[masses.origin == MEASURED, ["N", "Z"]]
    bound = pd.concat([chart()[["N", "Z"]], known]).drop_duplicates()
    tables = {
        "liquid drop": bound.assign(binding_energy=LiquidDrop.fit(masses).binding_energy(bound.N, bound.Z))
    }
    charts = {}
    for name, table in (tables if sly4 is None else tables | {"SLy4": sly4}).items():
        table = table[table.N + table.Z >= LIGHTEST].sort_values(["Z", "N"], ignore_index=True)
        nuclei = table[["N", "Z"]]
        charts[name] = nuclei.assign(
            energy=1000 * table.binding_energy / (table.N + table.Z),
            known=pd.MultiIndex.from_frame(nuclei).isin(pd.MultiIndex.from_frame(known)),
        )
        if (count := charts[name].known.sum()) < MIN_KNOWN or charts[name].known.all():
            raise CaveatError(
                f"The study needs {MIN_KNOWN} measured nuclei in a model's table, and some beyond them; "
                f"got {count:,} measured of {len(table):,} for {name}."
            )
    return charts


def plan_jobs(charts: dict[str, pd.DataFrame], size: Size) -> list[FitJob]:
    """The longest first, so that cores finish together."""
    # Keras's defaults, as the paper names no others.
    keras = {
        "network": "relu",
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "batch_size": 32,
        "loss": "mse",
        "anneal": False,
        "calibrate": False,
        "log_target": False,
    }
    deep = keras | {"width": [16, 8, 16], "epochs": size.epochs}
    dropout = {"method": "dropout", "passes": size.members}
    nuclear = {
        "epochs": deep
        | {
            "method": "epochs",
            "members": size.members,
            "snapshot_every": size.snapshot_every,
            "spread": "central68",
        },
        "bootstrap": deep | {"method": "bootstrap", "members": size.members},
        "dropout": deep | dropout | {"dropout_rate": 0.05, "epochs": size.dropout_epochs},
        "constant": deep | {"method": "constant"},
        DEFAULT: {},
    }
    shallow = keras | {"width": [8], "epochs": size.parabola_epochs}
    central = shallow | {"spread": "central68"}
    toy = {
        "x alone": shallow | {"method": "constant"},
        "x and x²": shallow | {"method": "constant", "features": {"square": "x**2"}},
        "bootstrap": central | {"method": "bootstrap", "members": size.members},
        "dropout": central | dropout | {"dropout_rate": 1 / 8, "exact_dropout": True},
        DEFAULT: {},
    }
    x = pd.DataFrame({"x": np.linspace(0, 1, 100)})
    return [
        *(
            FitJob(name, method, options, table.loc[table.known, ["N", "Z"]], table.energy[table.known])
            for method, options in nuclear.items()
            for name, table in charts.items()
        ),
        *(FitJob(PARABOLA, method, options, x, (x.x**2).rename("y")) for method, options in toy.items()),
    ]
