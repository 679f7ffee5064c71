"""The vectorised thin-lens tracker. It knows arrays and numba, and nothing of xtrack or of studies."""
