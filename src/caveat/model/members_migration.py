"""What format 5 adds to the stored members."""

from collections.abc import Mapping

import numpy as np

from caveat.io.stored import Description, array_of


def members_from_4(contents: Description, arrays: Mapping[str, np.ndarray]) -> None:
    """In format 4 every member reads every input, and a process's variance rests on all of its rows."""
    for network in contents["model"]["ensemble"]["networks"]:
        state = network["state"]
        if network["kind"] == "small":
            state["columns"] = np.empty(0, np.int64)
        if network["kind"] == "gp":
            rows, inputs = array_of(state["x"], arrays).shape
            kernels = len(array_of(state["hyperparameters"], arrays))
            state["columns"] = np.arange(inputs)
            state["variance_rows"], state["exponents"] = np.full(kernels, rows), np.ones(kernels)
            state["variances"] = np.ones((kernels, rows))
            state["gains"] = np.ones(len(array_of(state["kernel_of"], arrays)))
