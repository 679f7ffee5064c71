"""Surrogates of the dynamic aperture: the default, the paper's, and what is done with them."""
