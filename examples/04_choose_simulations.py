"""Lets the surrogate choose its own simulations. `caveat learn` does this with workers, and can resume."""

import numpy as np
import pandas as pd

import caveat


def simulate(points):
    return np.sin(5 * points.a) * np.exp(-2 * points.b**2)


rng = np.random.default_rng(0)
pool, test = (pd.DataFrame(rng.uniform(-1, 1, (500, 2)), columns=["a", "b"]) for _ in range(2))

runs, errors = pool[:20], []
model = caveat.Surrogate(network="gp", warm_start=True, random_state=0)
while True:
    model.fit(runs, simulate(runs))
    errors.append(np.sqrt(np.mean((model.predict(test) - simulate(test)) ** 2)))
    print(f"{len(runs)} simulations: RMSE {errors[-1]:.3f}")
    if len(runs) >= 50:
        break
    runs = pd.concat([runs, pool.iloc[model.suggest(pool, n=15)]])
