"""Coverage on LHC configurations left out whole, with the group named and without."""

import numpy as np

import caveat
from benchmarks.common import runner


def measure(data, named):
    table = caveat.read_table(data / "aperture" / "lhc.parquet")
    x, labels = table.drop(columns=["da", "config", "censored"]), table.config.unique()
    test = table.config.isin(np.random.default_rng(0).choice(labels, len(labels) // 5, replace=False))
    model = caveat.Surrogate(random_state=0).fit(
        x[~test], table.da[~test], table.config[~test] if named else None
    )
    scores = model.evaluate(x[test], table.da[test]).loc["da"]
    return {
        **scores.loc["all", ["mae", "coverage_68", "coverage_90", "coverage_95"]],
        "trusted": scores.rows.get("trusted", 0) / test.sum(),
        "found": ", ".join(model.summary_.configuration),
    }


if __name__ == "__main__":
    options = runner.arguments(__doc__).parse_args()
    cases = {"no-group": (options.data, False), "group": (options.data, True)}
    print(runner.run(measure, cases, options, "configurations").to_string(float_format="{:.3g}".format))
