"""Adam, as torch's fused function. Its optimiser class would cost a small network more than the step does."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: list[Tensor], betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self.parameters, self.betas = parameters, betas
        self.first, self.second = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        self.steps = [torch.zeros((), device=each.device) for each in parameters]

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adam(
            self.parameters,
            # The fused kernel reads memory in order, whatever a tensor's strides.
            [gradient.contiguous() for gradient in gradients],
            self.first,
            self.second,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
