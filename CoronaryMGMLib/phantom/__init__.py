"""Synthetic angiograms with known truth."""

from .projection import LEFT_VIEWS, RIGHT_VIEWS, Phantom, make_phantom, make_sample_phantom

__all__ = ["LEFT_VIEWS", "RIGHT_VIEWS", "Phantom", "make_phantom", "make_sample_phantom"]
