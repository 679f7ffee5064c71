"""A surrogate as one ONNX file."""

from caveat.files import PathLike
from caveat.model import Model
from caveat.verdicts import Tolerance


def write_graph(path: PathLike, model: Model, inputs: list[str], tolerance: Tolerance, level: float) -> None:
    raise NotImplementedError
