"""Fits a projectile's range, saves the model as range.caveat, and asks it about faster and faster shots."""

import numpy as np
import pandas as pd

import caveat

rng = np.random.default_rng(0)
shots = pd.DataFrame({"speed": rng.uniform(10, 30, 60), "angle": rng.uniform(0.2, 1.3, 60)})
distance = (shots.speed**2 * np.sin(2 * shots.angle) / 9.81).rename("distance")

model = caveat.Surrogate(random_state=0).fit(shots, distance)
print(model.summary_)
model.save("range.caveat")

new = pd.DataFrame({"speed": [20, 32, 90], "angle": 0.7})
estimate = caveat.load("range.caveat").estimate(new)
print(new.join(estimate.to_frame()).to_string())
