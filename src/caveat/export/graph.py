"""A surrogate as one ONNX file."""

import json
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from caveat.errors import CaveatError
from caveat.estimate import VERDICTS
from caveat.export.checking import check_graph, trial_rows
from caveat.export.module import Outputs, SurrogateModule, with_networks
from caveat.export.substitution import Substitution
from caveat.extras import require
from caveat.io.files import PathLike, check_output, whole_file
from caveat.methods.ensemble import Ensemble
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.published.custom import Custom
from caveat.model.state import Model
from caveat.options import Tolerance
from caveat.training.body import Body
from caveat.training.network import Network

ROWS_AT_ONCE = 128
NUMBERS_AT_ONCE = 2**24
MAX_COPIES = 64
"""Of a network in the graph. Each takes about a second to trace."""
MAX_BYTES = 2**31 - 2**26
"""An ONNX file is one protocol buffer, which ends at 2 GiB."""


def can_check() -> bool:
    return find_spec("onnxruntime") is not None


def write_graph(path: PathLike, model: Model, inputs: list[str], tolerance: Tolerance, level: float) -> None:
    require("onnx", "onnx", "onnxscript")
    import onnx

    from caveat.export.tracing import in_a_loop, trace

    check_output(path)
    # No suffix promises nothing, and leaves /dev/stdout open.
    if Path(path).suffix.lower() not in (".onnx", ""):
        raise CaveatError(f"An export is an ONNX file, so its name must end in .onnx; got {path}.")
    _refuse_unsuited(model.ensemble)
    module = SurrogateModule(model, inputs, tolerance, level)
    try:
        example = torch.from_numpy(trial_rows(module)[:7])
        body = trace(module.of(with_networks(model, _without_solver)).answer, example)
    # A module of the user's can fail in any way.
    except Exception as error:
        kinds = "your own module" if isinstance(model.ensemble.networks[0], Custom) else "this model"
        raise CaveatError(f"torch.export cannot turn {kinds} into a graph: {_cause(error)}") from error
    outputs = {name: ("double", [len(module.targets)]) for name in Outputs._fields}
    outputs["trust"] = "int64", []
    graph = in_a_loop(body.graph, len(inputs), outputs, _rows_at_once(model.ensemble))
    graph.producer_name, graph.producer_version = "caveat", version("caveat")
    onnx.helper.set_model_props(graph, _metadata(module))
    contents = graph.SerializeToString()
    if can_check():
        check_graph(contents, module, tolerance)
    with whole_file(path) as temporary:
        temporary.write_bytes(contents)


def _refuse_unsuited(ensemble: Ensemble) -> None:
    network, sampling = ensemble.networks[0], ensemble.sampling
    if sampling is not None and isinstance(network, Body):
        if sampling.curvature is not None:
            raise CaveatError(
                "An ONNX graph cannot differentiate its network, as the error bar of the method 'laplace' "
                "must. Use to_torch, or another method."
            )
        passes = 1 if network.batches_passes else sampling.passes
        copies = network.count * passes if sampling.rates or isinstance(network, Custom) else 1
        if copies > MAX_COPIES:
            raise CaveatError(
                f"An ONNX graph may hold {MAX_COPIES} copies of a network: one for each member with dropout, "
                f"and for your own module one for each member and pass; got {copies}."
            )
    if (size := sum(map(_bytes, ensemble.networks))) > MAX_BYTES:
        raise CaveatError(f"An ONNX file may have {MAX_BYTES:,} bytes; this model needs about {size:,}.")


def _bytes(network: Network) -> int:
    size = sum(tensor.nbytes for tensor in network.buffers())
    if isinstance(network, GaussianProcesses):
        # The lower halves of the Cholesky factors, and some of them twice.
        size += 6 * network.hyperparameters.shape[1] * int(network.variance_rows.square().sum())
    return size


def _rows_at_once(ensemble: Ensemble) -> int:
    network, sampling = ensemble.networks[0], ensemble.sampling
    if sampling is None or not isinstance(network, Body):
        return ROWS_AT_ONCE
    return int(
        np.clip(NUMBERS_AT_ONCE // (network.count * sampling.passes * network.activations), 2, ROWS_AT_ONCE)
    )


def _without_solver(network: Network) -> Network:
    for posterior in network.posteriors if isinstance(network, GaussianProcesses) else []:
        posterior.whiten = Substitution(posterior.variance_factor)
    return network


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.300}"


def _metadata(module: SurrogateModule) -> dict[str, str]:
    """What a program needs to fill the input and read the outputs. Each value is JSON."""
    limits = zip(module.targets, *(part.tolist() for part in module.limits), strict=True)
    entries = {
        "inputs": module.inputs,
        "categories": module.categories,
        "targets": module.targets,
        "verdicts": VERDICTS,
        "level": float(module.level),
        "tolerance": {
            name: f"{100 * relative:.12g}%" if relative else absolute
            for name, absolute, relative in limits
            if absolute < np.inf
        },
    }
    return {name: json.dumps(value) for name, value in entries.items()}
