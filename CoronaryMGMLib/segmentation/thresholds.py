"""Thresholds that binarise the network's vessel probability maps."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """Thresholds of one extent. The model file stores them, under these field names."""

    faintest: float = 0.3  # minimum vessel probability
    edge_share: float = 0.5  # fraction of the local maximum probability at the vessel's edge
