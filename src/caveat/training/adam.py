"""Adam, as one call of torch's fused function. Its optimiser class costs more than a small network's step."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Moves the parameters into one vector, of which they become views."""

    def __init__(self, parameters: list[Tensor], betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self.vector, self.betas = torch.cat([each.detach().flatten() for each in parameters]), betas
        for each, part in zip(parameters, self.vector.split([p.numel() for p in parameters]), strict=True):
            each.data = part.view_as(each)
        self.first, self.second = torch.zeros_like(self.vector), torch.zeros_like(self.vector)
        self.steps = torch.zeros((), device=self.vector.device)

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adam(
            [self.vector],
            [torch.cat([gradient.flatten() for gradient in gradients])],
            [self.first],
            [self.second],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
