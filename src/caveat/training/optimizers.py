"""The optimisers by name, each as one function that takes a step."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from caveat.training.adam import Adam
from caveat.training.soap import Soap

Step = Callable[[Sequence[Tensor], float], None]
"""Takes the parameters' gradients and the learning rate."""


def make_optimizer(name: str, parameters: list[Tensor]) -> Step:
    if name == "adam":
        return Adam(parameters).step
    if name == "sgd":
        return _stepper(torch.optim.SGD(parameters, 1.0, momentum=0.9))
    matrices = [index for index, tensor in enumerate(parameters) if tensor.ndim == 3]
    others = [index for index in range(len(parameters)) if index not in matrices]
    parts: list[tuple[list[int], Step]] = []
    if matrices:
        parts.append((matrices, _stepper(Soap([parameters[index] for index in matrices], 1.0))))
    if others:
        parts.append((others, Adam([parameters[index] for index in others], (0.9, 0.99)).step))

    def step(gradients: Sequence[Tensor], rate: float) -> None:
        for indices, part in parts:
            part([gradients[index] for index in indices], rate)

    return step


def _stepper(optimizer: torch.optim.Optimizer) -> Step:
    def step(gradients: Sequence[Tensor], rate: float) -> None:
        group = optimizer.param_groups[0]
        group["lr"] = rate
        for parameter, gradient in zip(group["params"], gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()
        optimizer.zero_grad()

    return step
