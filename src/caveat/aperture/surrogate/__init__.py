"""The default surrogate of the dynamic aperture: its data, fit, predictions and file."""
