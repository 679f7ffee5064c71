"""Times a report on a model of 1 target and of 49, beside the predictions that it needs anyway."""

import time

import numpy as np

import caveat
from caveat.report.model_page import make_report

TRAINING_ROWS = 100


def main():
    rng = np.random.default_rng(0)
    print("targets  test rows  predictions (s)  whole report (s)  plots  page (kB)")
    for targets, sizes in ((1, (1000, 100_000)), (49, (1000,))):
        x = rng.random((TRAINING_ROWS + max(sizes), 5))
        y = np.sin(x[:, :1] * np.linspace(1, 3, targets)) + x[:, 1:2] * x[:, 2:3]
        y += 0.01 * rng.standard_normal(y.shape)
        model = caveat.Surrogate(random_state=0, progress=False).fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
        for rows in sizes:
            start = time.perf_counter()
            model.estimate(x[-rows:])
            middle = time.perf_counter()
            html = make_report(model, x[-rows:], y[-rows:]).html()
            print(
                f"{targets:7}  {rows:9,}  {middle - start:15.2f}  {time.perf_counter() - middle:16.2f}  "
                f"{html.count('<img '):5}  {len(html) // 1000:9,}"
            )


if __name__ == "__main__":
    main()
