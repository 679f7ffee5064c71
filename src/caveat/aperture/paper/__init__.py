"""The dynamic-aperture paper: its data set, its transformer and its whole study."""
