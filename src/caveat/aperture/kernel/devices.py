"""Where the kernel can run."""

import numba

from caveat.errors import CaveatError
from caveat.extras import require


def check_device(device: str) -> None:
    if device == "cpu":
        return
    if device != "cuda":
        raise CaveatError(f"device must be 'cpu' or 'cuda'; got {device!r}.")
    # The simulator comes with numba itself.
    if not numba.config.ENABLE_CUDASIM:  # type: ignore[attr-defined]
        require("cuda", "numba_cuda")
    from numba import cuda

    if not cuda.is_available():
        raise CaveatError(
            "device 'cuda' needs an NVIDIA GPU and its driver; got none. `numba -s` shows what is missing."
        )
