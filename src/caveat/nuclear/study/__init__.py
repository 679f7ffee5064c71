"""Reruns Pastore and Carnini, "Extrapolating from neural network models: a cautionary tale"."""
