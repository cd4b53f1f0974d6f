"""Coronary artery labelling in X-ray angiograms by multi-graph matching."""

__version__ = "0.4.0"
