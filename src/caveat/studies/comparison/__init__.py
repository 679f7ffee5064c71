"""The dynamic-aperture paper's comparison of error bars, on any table."""
