"""Quality checks of a labelled tree: features for its trunk confidence, and warnings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from ..anatomy import OTHER, SEGMENTS, get_main_side
from ..results.labelling import UNCERTAIN_BELOW

UNCALIBRATED_TRUNKS = [1.0, -1.0, -1.0, -1.0, 0.0]  # one per confidence feature
_TRUNKS = {"left": ("LMA", "LAD", "LCX"), "right": ("RCA",)}
_ARTERY = np.array([segment.artery for segment in SEGMENTS])
_MAX_DISAGREEMENT = 0.4  # fraction of a predicted trunk that has another label


def is_detached(parents: np.ndarray) -> np.ndarray:
    """Return whether each node lies in a different component from the ostium."""
    detached = np.zeros(len(parents), bool)
    for node, parent in enumerate(parents.tolist()):
        detached[node] = node > 0 if parent < 0 else detached[parent]
    return detached


@dataclass(frozen=True)
class NamedTree:
    """Each array has one row per node."""

    labels: np.ndarray
    parents: np.ndarray
    lengths: np.ndarray
    confidences: np.ndarray  # in the artery
    probabilities: np.ndarray  # of each segment, by the image network or by the user's pin

    @cached_property
    def _trunk_lengths(self) -> dict[str, np.ndarray]:
        """Per trunk of the tree's side, each node's length, or 0 if it has another label."""
        side, arteries = get_main_side(self.labels, self.lengths), _ARTERY[self.labels - 1]
        return {trunk: self.lengths * (arteries == trunk) for trunk in _TRUNKS[side or "left"]}

    @cached_property
    def _trunk_confidences(self) -> dict[str, float]:
        """The length-weighted mean confidence of each trunk that is present."""
        named = {trunk: lengths for trunk, lengths in self._trunk_lengths.items() if lengths.any()}
        return {
            trunk: float(self.confidences @ lengths / lengths.sum())
            for trunk, lengths in named.items()
        }

    @cached_property
    def _disagreements(self) -> dict[str, float]:
        """Per trunk, the fraction of its predicted length that has another label."""
        fractions = {}
        for trunk, lengths in self._trunk_lengths.items():
            predicted_lengths = self.lengths * self.probabilities[:, trunk == _ARTERY].sum(1)
            fractions[trunk] = float(
                predicted_lengths[lengths == 0].sum() / (predicted_lengths.sum() + 10)
            )
        return fractions

    @cached_property
    def _is_named_and_detached(self) -> np.ndarray:
        """Whether each node has a label other than `OTHER` and is detached from the ostium."""
        return np.asarray(is_detached(self.parents) & (self.labels != OTHER.label))

    @property
    def confidence_features(self) -> np.ndarray:
        """Minimum trunk log-odds, maximum disagreement, missing trunk, detached fraction, 1."""
        min_confidence = np.clip(min(self._trunk_confidences.values(), default=0), 0.05, 0.995)
        detached_fraction = self.lengths[self._is_named_and_detached].sum() / self.lengths.sum()
        is_trunk_missing = len(self._trunk_confidences) < len(self._trunk_lengths)
        return np.array(
            [
                logit(min_confidence),
                3 * max(self._disagreements.values()),
                is_trunk_missing,
                3 * detached_fraction,
                1,
            ]
        )

    def list_warnings(self) -> Iterator[str]:
        for trunk in self._trunk_lengths:
            if trunk not in self._trunk_confidences:
                display_name = {"LMA": "left main", "LCX": "circumflex"}.get(trunk, trunk)
                yield (
                    f"left main without {display_name}"
                    if "LMA" in self._trunk_confidences
                    else f"no {display_name}"
                )
            elif self._trunk_confidences[trunk] < UNCERTAIN_BELOW:
                yield f"{trunk} is uncertain"
            elif self._disagreements[trunk] > _MAX_DISAGREEMENT:
                yield f"another vessel also looks like the {trunk}"
