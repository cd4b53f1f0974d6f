"""The settings of a training, and their defaults for a GPU, a CPU and fine-tuning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """Each field is a `train` option. docs/training.md describes them."""

    teacher_steps: int
    image_steps: int
    folds: int
    fold_steps: int
    batch_groups: int  # of nine frames each
    matcher_steps: int
    phantoms: int
    query_views: int
    seed: int = 0
    teachers: int = 0  # 0 for one per teacher encoder in `pretrained`, and at least one
    nested: bool = False
    paper_features: bool | None = None  # None for the 28 geometric ones only
    pretrained: Sequence[str] = ()  # paths of encoder weights
    unlabelled: Sequence[str] = ()  # paths of angiograms, or of directories of them
    start_from: str = ""  # the path of the model to fine-tune


GPU_RECIPE = Recipe(
    teacher_steps=3000,
    image_steps=20_000,
    folds=3,
    fold_steps=2500,
    batch_groups=6,
    matcher_steps=2000,
    phantoms=1600,
    query_views=2,
)
CPU_RECIPE = Recipe(
    teacher_steps=1200,
    image_steps=1200,
    folds=0,
    fold_steps=600,
    batch_groups=1,
    matcher_steps=1500,
    phantoms=500,
    query_views=1,
)
FINE_TUNING_RECIPE = replace(
    CPU_RECIPE, image_steps=300, matcher_steps=400, phantoms=60, query_views=6
)
