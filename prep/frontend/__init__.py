"""Samples -> features: tables in NumPy, kernels in Numba."""

from prep.frontend.front_end import FrontEnd

__all__ = ["FrontEnd"]
