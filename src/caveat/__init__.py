"""Fast surrogates of simulations, with calibrated error bars and a verdict on every prediction."""

import lazy_loader

# Each name is imported on first use, so that `caveat --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
