"""Numba kernels over 16-lane vectors, compiled once and then loaded without Numba."""
