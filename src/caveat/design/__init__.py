"""Chooses what to simulate next, from a pool of candidates or within bounds."""
