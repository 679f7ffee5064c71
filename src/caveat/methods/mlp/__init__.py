"""Perceptrons that are trained by gradient steps."""
