"""From a function of a matrix to an ONNX model that takes any number of rows in bounded memory."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from string import ascii_lowercase

import onnx
import torch
from onnx_ir.passes import Sequential, common
from onnxscript import ir, optimizer
from torch import Tensor, nn

from caveat.export.operators import OPSET, TRANSLATIONS

IR_VERSION = 8
"""The oldest that has the operator set, so that old runtimes open the file."""
FOLDED_NUMBERS = 2**20


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Sequence[Tensor]]) -> None:
        super().__init__()
        self.function = function

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(rows))


def trace(function: Callable[[Tensor], Sequence[Tensor]], example: Tensor) -> onnx.ModelProto:
    """`function` may not branch on its rows or count them."""
    with _quietly(), torch.no_grad():
        rows = ({0: torch.export.Dim.DYNAMIC},)
        traced = torch.export.export(
            _Function(function).eval(), (example,), dynamic_shapes=rows, strict=False
        )
        # The stock optimiser would take a sum with 1e-12, or a product with 1.000001, for no operation.
        program = torch.onnx.export(
            traced, opset_version=OPSET, custom_translation_table=TRANSLATIONS, optimize=False, verbose=False
        )
        assert program is not None
        model = program.model
        optimizer.inline(model)
        optimizer.fold_constants(
            model,
            onnx_shape_inference=True,
            input_size_limit=FOLDED_NUMBERS,
            output_size_limit=FOLDED_NUMBERS,
        )
        _hide_transposes(model.graph)
        Sequential(
            common.RemoveUnusedNodesPass(),
            common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
            common.DeduplicateInitializersPass(),
            common.CommonSubexpressionEliminationPass(),
            common.RemoveUnusedNodesPass(),
            common.RemoveUnusedOpsetsPass(),
            common.OutputFixPass(),
            common.NameFixPass(),
            # They hold tracebacks, with the paths of this machine.
            common.ClearMetadataAndDocStringPass(),
        )(model)
    return ir.to_proto(model)


def in_a_loop(
    body: onnx.GraphProto, columns: int, outputs: Mapping[str, tuple[str, list[int]]], rows_at_once: int
) -> onnx.ModelProto:
    """Runs `body` on equal pieces of the rows. `outputs` gives each name its type and the shape of a row."""
    declared, joins = [], []
    for name, (kind, shape) in outputs.items():
        sizes = "".join(f", {size}" for size in shape)
        declared.append(f"{kind}[rows{sizes}] {name}")
        joins.append(f"""
            {name}_shape = Constant <value_ints = [-1{sizes}]> ()
            {name}_padded = Reshape ({name}_pieces, {name}_shape)
            {name} = Slice ({name}_padded, zero, count, zero)""")
    model = onnx.parser.parse_model(f"""
        <ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>
        surrogate (double[rows, {columns}] inputs) => ({", ".join(declared)})
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] most = {{{rows_at_once}}},
         int64[1] columns = {{{columns}}}>
        {{
            count = Shape <end = 1> (inputs)
            less_one = Sub (count, one)
            more_pieces = Div (less_one, most)
            piece_count = Add (more_pieces, one)
            more_rows = Div (less_one, piece_count)
            last_row = Max (more_rows, zero)
            piece_rows = Add (last_row, one)
            padded_count = Mul (piece_count, piece_rows)
            spare = Sub (padded_count, count)
            pads = Concat <axis = 0> (zero, zero, spare, zero)
            padded = Pad (inputs, pads)
            shape = Concat <axis = 0> (piece_count, piece_rows, columns)
            pieces = Reshape (padded, shape)
            {", ".join(f"{name}_pieces" for name in outputs)} = Scan <num_scan_inputs = 1> (pieces)
            {"".join(joins)}
        }}""")
    body = onnx.compose.add_prefix_graph(body, "piece/", inplace=True)
    scan = next(node for node in model.graph.node if node.op_type == "Scan")
    scan.attribute.append(onnx.helper.make_attribute("body", body))
    return model


def _hide_transposes(graph: ir.Graph) -> None:
    """Older runtimes fuse a transpose and a product into a kernel that they have only in float32."""
    for node in graph:
        if node.op_type == "Transpose" and node.outputs[0].dtype == ir.DataType.DOUBLE:
            axes = [ascii_lowercase[axis] for axis in node.attributes.pop("perm").as_ints()]
            node.op_type = "Einsum"
            node.attributes.add(ir.AttrString("equation", f"{''.join(sorted(axes))}->{''.join(axes)}"))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on its own workings, and prints the whole graph when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
