"""The eight rotations and reflections of an image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pose:
    """A left-right reflection if `mirrored`, followed by anticlockwise `quarter_turns`."""

    quarter_turns: int = 0
    mirrored: bool = False

    def apply(self, plane: np.ndarray) -> np.ndarray:
        return np.rot90(plane[:, ::-1] if self.mirrored else plane, self.quarter_turns)

    def undo(self, plane: np.ndarray) -> np.ndarray:
        plane = np.rot90(plane, -self.quarter_turns)
        return plane[:, ::-1] if self.mirrored else plane

    def undo_points(self, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return (n, 2) `points` of a plane of `shape`, transformed as by `undo`."""
        centre = np.subtract(shape, 1) / 2
        return np.asarray((points - centre) @ self.matrix + np.abs(centre @ self.matrix))

    def compose(self, later: Pose) -> Pose:
        turns = later.quarter_turns + self.quarter_turns * (-1 if later.mirrored else 1)
        return Pose(turns % 4, self.mirrored != later.mirrored)

    @property
    def matrix(self) -> np.ndarray:
        """The linear map that the pose applies to (row, column), relative to the centre."""
        turn = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), self.quarter_turns)
        return np.asarray(turn * (1, -1 if self.mirrored else 1))

    def __str__(self) -> str:
        """Return an empty string for the identity."""
        if self == Pose(2, True):
            return "flipped top to bottom"
        turned = ["turned"] if self.quarter_turns else []
        return " and ".join(["mirrored"] * self.mirrored + turned)


POSES = tuple(Pose(turns, mirrored) for mirrored in (False, True) for turns in range(4))


def get_stored_pose(placement: np.ndarray) -> Pose:
    """Return the pose of the stored pixels if `placement` is a reflection, else the identity.

    A half turn is ignored: Slicer's `addVolumeFromArray` gives one to upright pixels.
    """
    axes = placement[:3, 1::-1] / (np.linalg.norm(placement[:3, 1::-1], axis=0) + 1e-12)
    if np.linalg.det(screen := axes[1::-1]) > -0.5:
        return POSES[0]
    return max(POSES, key=lambda pose: np.trace(pose.matrix @ screen))
