"""Draws the README's picture: a pendulum's period, fitted on moderate swings and asked about any.

It writes beyond-the-data.png where it is run; the README shows the one in docs/images.
"""

import numpy as np
import pandas as pd
from scipy.special import ellipk

import caveat
from caveat.report.drawing import legend_above, new_axis
from caveat.report.plots import plot_slice


def period(degrees: np.ndarray) -> np.ndarray:
    """In seconds, for a length of one metre."""
    return 4 / np.sqrt(9.81) * ellipk(np.sin(np.radians(degrees) / 2) ** 2)


rng = np.random.default_rng(0)
swing = rng.uniform(35, 125, 60)
measured = period(swing) + 0.015 * rng.standard_normal(len(swing))
model = caveat.Surrogate(random_state=0).fit(pd.DataFrame({"swing": swing}), measured)

axis = new_axis((7.2, 2.9))
plot_slice(axis, model)
angles = np.linspace(*axis.get_xlim(), 200)
axis.plot(angles, period(angles), "k--", linewidth=1, label="truth")
axis.plot(swing, measured, "k.", markersize=3, label="training rows")
axis.set(xlabel="Swing of a pendulum (degrees)", ylabel="Period (s), with 90 % band")
legend_above(axis)
axis.figure.savefig("beyond-the-data.png", dpi=130)
