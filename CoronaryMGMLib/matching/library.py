"""Labelled templates, and the library files that hold them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import numpy as np
from filelock import BaseFileLock, FileLock

from ..anatomy import get_main_side
from ..angiogram import View
from ..errors import CoronaryMGMError
from ..storage.arrays import compute_digest, read_arrays, write_arrays

_FORMAT = ("template library", 1)
_MATCHER_PREFIX = "matcher/"


@dataclass(frozen=True)
class AttributedGraph:
    """A graph without its pixels. Each array has one row per node."""

    descriptors: np.ndarray
    parents: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray  # 0 where unknown

    def __post_init__(self) -> None:
        sizes = {column.name: len(getattr(self, column.name)) for column in fields(self)}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"a graph's arrays differ in length: {sizes}")


@dataclass(frozen=True)
class Template:
    """`image_png` is a PNG of the blurred frame and its labels, to recompute `graph` from."""

    id: str
    graph: AttributedGraph
    origin: str  # "annotated", "model-labelled" or "phantom"
    view: View | None = None
    image_png: bytes = b""
    date: str = ""  # of creation, not of acquisition

    @property
    def is_user_template(self) -> bool:
        return bool(self.image_png)

    @property
    def side(self) -> str:
        return get_main_side(self.graph.labels, self.graph.lengths) or "left"


@dataclass(frozen=True)
class Library:
    """`compute_network_id` names the image network that made the descriptors.

    `matcher_weights` caches any weights that were fine-tuned on these templates.
    """

    templates: tuple[Template, ...]
    network_id: str
    matcher_weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    def _to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            column.name: np.concatenate(
                [getattr(template.graph, column.name) for template in self.templates] or [[]]
            )
            for column in fields(AttributedGraph)
        }
        arrays |= {_MATCHER_PREFIX + name: array for name, array in self.matcher_weights.items()}
        return arrays | {
            "pictures": np.frombuffer(
                b"".join(template.image_png for template in self.templates), np.uint8
            )
        }

    @property
    def id(self) -> str:
        return compute_digest(self._to_arrays())

    def save(self, path: Path) -> None:
        entries = [
            {
                "id": template.id,
                "origin": template.origin,
                "view": asdict(template.view) if template.view else None,
                "nodes": len(template.graph.labels),
                "picture_bytes": len(template.image_png),
                "date": template.date,
            }
            for template in self.templates
        ]
        write_arrays(
            path, *_FORMAT, self._to_arrays(), {"network_id": self.network_id, "templates": entries}
        )

    @staticmethod
    def load(path: Path) -> Library:
        arrays, metadata = read_arrays(path, *_FORMAT)
        templates, node_offset, byte_offset = [], 0, 0
        try:
            for entry in metadata["templates"]:
                node_range, byte_range = (
                    slice(node_offset, node_offset + entry["nodes"]),
                    slice(byte_offset, byte_offset + entry["picture_bytes"]),
                )
                graph = AttributedGraph(
                    *(arrays[column.name][node_range] for column in fields(AttributedGraph))
                )
                view = entry["view"] and View(**entry["view"])
                templates.append(
                    Template(
                        entry["id"],
                        graph,
                        entry["origin"],
                        view,
                        arrays["pictures"][byte_range].tobytes(),
                        entry.get("date", ""),
                    )
                )
                node_offset, byte_offset = node_range.stop, byte_range.stop
            matcher_weights = {
                name.removeprefix(_MATCHER_PREFIX): arrays[name]
                for name in arrays
                if name.startswith(_MATCHER_PREFIX)
            }
            return Library(tuple(templates), metadata["network_id"], matcher_weights)
        except (KeyError, TypeError, ValueError) as error:
            raise CoronaryMGMError(
                f"{path}: the template library is damaged ({error!r})"
            ) from error


def lock_library(path: Path) -> BaseFileLock:
    """Return the lock to hold from reading a library to writing it, against lost updates."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{path}.lock", timeout=60)
