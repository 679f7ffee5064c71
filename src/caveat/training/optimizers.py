"""The optimisers by name, each as one function that takes a step.

They call torch's functions. Its optimiser classes import its compiler, which would delay a first fit.
"""

from collections.abc import Callable, Sequence

from torch import Tensor
from torch.optim.sgd import sgd

from caveat.training.adam import Adam
from caveat.training.soap import BETAS, Soap

Step = Callable[[Sequence[Tensor], float], None]
"""Takes the parameters' gradients and the learning rate."""


def make_optimizer(name: str, parameters: list[Tensor]) -> Step:
    if name == "adam":
        return Adam(parameters).step
    if name == "sgd":
        return _with_momentum(parameters)
    matrices = [index for index, tensor in enumerate(parameters) if tensor.ndim == 3]
    others = [index for index in range(len(parameters)) if index not in matrices]
    parts: list[tuple[list[int], Step]] = []
    if matrices:
        parts.append((matrices, Soap([parameters[index] for index in matrices]).step))
    if others:
        parts.append((others, Adam([parameters[index] for index in others], BETAS).step))

    def step(gradients: Sequence[Tensor], rate: float) -> None:
        for indices, part in parts:
            part([gradients[index] for index in indices], rate)

    return step


def _with_momentum(parameters: list[Tensor]) -> Step:
    momenta: list[Tensor | None] = [None] * len(parameters)
    return lambda gradients, rate: sgd(
        parameters,
        list(gradients),
        momenta,
        lr=rate,
        momentum=0.9,
        weight_decay=0.0,
        dampening=0.0,
        nesterov=False,
        maximize=False,
    )
