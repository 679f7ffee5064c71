"""Small networks that are fitted to convergence by Levenberg–Marquardt."""
