"""A training's checkpoint directory, from which an interrupted training resumes."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import CoronaryMGMError
from ..resources import MODEL_NAME
from .loop import DeadlineError
from .samples import Sample

_CHUNK_SIZE = 25


@dataclass(frozen=True)
class Chunk:
    """Consecutive `samples` from `first_index` on, and the `path` of their results."""

    path: Path
    first_index: int
    samples: Sequence[Sample]


class CheckpointDirectory:
    """`deadline` is on the clock of `time.monotonic`."""

    def __init__(self, output_directory: Path, deadline: float) -> None:
        self.output_directory, self.deadline = output_directory, deadline
        self._directory = output_directory / "checkpoints"

    def get_path(self, stage: str) -> Path:
        return self._directory / f"{stage}.safetensors"

    def register_settings(self, settings: Mapping[str, Any]) -> None:
        """Store `settings`, or raise if the directory belongs to another training."""
        path, text = self._directory / "recipe.json", json.dumps(settings, indent=1)
        if path.exists() and path.read_text() != text:
            raise CoronaryMGMError(
                f"{self.output_directory} holds a training with other cases or settings; "
                "choose another directory"
            )
        if not path.exists() and (self.output_directory / MODEL_NAME).exists():
            raise CoronaryMGMError(
                f"{self.output_directory} already holds a model; choose another directory"
            )
        self._directory.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def write_chunks(
        self,
        stage: str,
        samples: Sequence[Sample],
        write_chunk: Callable[[Chunk], None],
        map_function: Callable = map,
    ) -> list[Path]:
        """Call `write_chunk` for each chunk that has no file yet, and return all the paths."""
        chunks = [
            Chunk(self.get_path(f"{stage}-{first}"), first, samples[first : first + _CHUNK_SIZE])
            for first in range(0, len(samples), _CHUNK_SIZE)
        ]
        pending = [chunk for chunk in chunks if not chunk.path.exists()]
        for _ in tqdm(map_function(write_chunk, pending), stage, len(pending)):
            if time.monotonic() > self.deadline:
                raise DeadlineError
        return [chunk.path for chunk in chunks]
