"""The options of the model and the matcher."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from .errors import CoronaryMGMError
from .resources import BUNDLED_MODEL, BUNDLED_TEMPLATES, MODEL_NAME, TEMPLATES_NAME

EXTENTS = ("whole", "focus")
DEVICES = ("auto", "cpu", "cuda")
GRAPH_COUNTS = range(2, 7)
BUNDLED = "bundled"  # among `Options.templates`: the library that comes with the model
HASH_PREFIX = "sha256:"  # in a stored result, a hash replaces the path of a model or a library


@dataclass(frozen=True)
class Options:
    """`m` graphs are matched at a time. `model` is a path, or '' for the bundled one."""

    extent: str = "whole"
    m: int = 3
    device: str = "auto"
    model: str = ""
    templates: tuple[str, ...] = (BUNDLED,)

    def __post_init__(self) -> None:
        for name, allowed in (("extent", EXTENTS), ("m", GRAPH_COUNTS), ("device", DEVICES)):
            if (value := getattr(self, name)) not in allowed:
                raise CoronaryMGMError(
                    f"{name} must be one of {', '.join(map(str, allowed))}; got {value!r}"
                )

    @staticmethod
    def from_arguments(arguments: Namespace) -> Options:
        templates = tuple(arguments.templates or [BUNDLED])
        return Options(arguments.extent, arguments.m, arguments.device, arguments.model, templates)

    @property
    def model_path(self) -> Path:
        path = Path(self.model or BUNDLED_MODEL)
        return path / MODEL_NAME if path.is_dir() else path

    @property
    def library_paths(self) -> list[Path]:
        adjacent = self.model_path.with_name(TEMPLATES_NAME)
        bundled = adjacent if adjacent.is_file() else BUNDLED_TEMPLATES
        return [bundled if name == BUNDLED else Path(name) for name in self.templates]
