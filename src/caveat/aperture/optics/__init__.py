"""A ring's closed orbit, linear optics and detuning, and the matching of its tunes."""
