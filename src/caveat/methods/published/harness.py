"""Runs a private copy of the user's module with given weights, and with our masks in its dropout layers."""

import copy
import threading
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.func import functional_call

from caveat.errors import CaveatError
from caveat.training.body import Dropout

CHANNEL_DROPOUT = (nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
PROBE_ROWS = (2, 3)
_SWAPPING = threading.RLock()
"""`functional_call` swaps weights in place, which two threads must not do at once."""

Hook = Callable[[str, Tensor], Tensor]


class Harness(nn.Module):
    def __init__(self, module: nn.Module, inputs: int, targets: int) -> None:
        super().__init__()
        self.module, self.targets = copy.deepcopy(module).cpu().eval(), targets
        self.dtype = next((each.dtype for each in module.parameters()), None)
        if self.dtype not in (torch.float32, torch.float64):
            raise CaveatError(f"A module must have float32 or float64 weights; got {self.dtype or 'none'}.")
        self.layers = {
            name: layer
            for name, layer in self.module.named_modules()
            if isinstance(layer, (nn.Dropout, *CHANNEL_DROPOUT))
        }
        few, more = (self._probe(rows, inputs) for rows in PROBE_ROWS)
        self.calls = [
            (site, self._mask_shape(site, shape, other))
            for (site, shape), (_, other) in zip(few, more, strict=True)
        ]
        """Each dropout that one evaluation meets, in order."""
        self.rates = {site: self.layers[site].p for site, _ in self.calls}
        """The module's own."""

    def train_with(self, rates: Mapping[str, float]) -> None:
        for site, rate in rates.items():
            self.layers[site].p = rate

    def run(self, weights: Mapping[str, Tensor], x: Tensor, dropout: Dropout, training: bool) -> Tensor:
        """(passes, rows, targets). Only in `training` do norms move and the layers draw their own masks."""
        masks = (
            [] if training else [dropout(site, shape, call) for call, (site, shape) in enumerate(self.calls)]
        )
        named = {f"module.{name}": tensor for name, tensor in weights.items()}
        with _SWAPPING:
            self.module.train(training)
            try:
                return functional_call(self, named, (x.to(self.dtype), masks))
            except ValueError as error:
                raise CaveatError(f"network failed on {x.shape[0]} row(s): {error}") from error

    def forward(self, x: Tensor, masks: list[Tensor | None]) -> Tensor:
        passes = max((len(mask) for mask in masks if mask is not None), default=0)
        if not passes:
            return self.module(x.clone()).reshape(1, -1, self.targets)
        queue = (None if mask is None else mask[index, 0] for index in range(passes) for mask in masks)

        def apply(site: str, values: Tensor) -> Tensor:
            return values if (mask := next(queue)) is None else values * mask

        return self._hooked(x, apply, passes).reshape(passes, -1, self.targets)

    def _hooked(self, x: Tensor, hook: Hook, passes: int) -> Tensor:
        handles = [
            layer.register_forward_hook(lambda _, __, values, site=site: hook(site, values))
            for site, layer in self.layers.items()
        ]
        try:
            # A module may work in place on its input.
            return torch.stack([self.module(x.clone()) for _ in range(passes)])
        finally:
            for handle in handles:
                handle.remove()

    def _probe(self, rows: int, inputs: int) -> list[tuple[str, torch.Size]]:
        met = []

        def note(site: str, values: Tensor) -> Tensor:
            met.append((site, values.shape))
            return values

        wanted = f"network must map a tensor of shape (rows, {inputs}) to one of (rows, {self.targets})"
        # With gradients on, as without them torch's transformer layers take a path that skips dropout.
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            try:
                first, again = (
                    self._hooked(torch.ones(rows, inputs, dtype=self.dtype), hook, 1)[0].detach()
                    for hook in (note, lambda _, values: values)
                )
            except (RuntimeError, TypeError, ValueError, IndexError) as error:
                raise CaveatError(f"{wanted}; it failed: {error}") from error
        if first.shape not in [(rows, self.targets), *[(rows,)] * (self.targets == 1)]:
            raise CaveatError(f"{wanted}; got {tuple(first.shape)} for {rows} rows.")
        if not torch.allclose(first, again, equal_nan=True):
            raise CaveatError(
                "network must give the same answer twice in eval mode; got two. Use torch.nn.Dropout layers."
            )
        return met

    def _mask_shape(self, site: str, shape: torch.Size, with_more_rows: torch.Size) -> tuple[int, ...]:
        """A mask is shared along the rows, wherever the module keeps them, and across a channel."""
        sizes = [size if size == other else 1 for size, other in zip(shape, with_more_rows, strict=True)]
        whole_channels = isinstance(self.layers[site], CHANNEL_DROPOUT)
        return tuple(1 if whole_channels and axis > 1 else size for axis, size in enumerate(sizes))
