"""Builds the matcher's inputs: attributed graphs, templates and up-to-date libraries."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image

from ..angiogram import Angiogram, View
from ..errors import CoronaryMGMError
from ..graph.arteries import ArteryGraph, build_graph, create_label_sampler
from ..graph.features import ALL_COLUMNS, compute_node_descriptors
from ..imaging.frames import blur_surroundings
from ..matching.library import AttributedGraph, Library, Template
from ..model import compute_network_id
from ..segmentation.inference import VesselMaps, run_network
from ..segmentation.network import VesselNetwork
from ..storage.arrays import compute_digest
from ..writing.burnt_in_text import remove_text
from .orientation import predict_with_orientation


def build_attributed_graph(
    graph: ArteryGraph,
    frame: np.ndarray,
    maps: VesselMaps,
    labels: np.ndarray | None = None,
    used_columns: np.ndarray = ALL_COLUMNS,
) -> AttributedGraph:
    """`labels` is a label map on the working grid, if the names are known.

    Only a query may restrict `used_columns`: a template must be usable with any matcher.
    """
    return AttributedGraph(
        compute_node_descriptors(graph, frame, maps, used_columns),
        graph.parents.astype(np.int16),
        np.array([max(node.length, 1) for node in graph.nodes], np.float16),
        (
            np.zeros(len(graph.nodes)) if labels is None else graph.compute_majority_labels(labels)
        ).astype(np.uint8),
    )


def build_labelled_graph(
    frame: np.ndarray, labels: np.ndarray, maps: VesselMaps
) -> AttributedGraph:
    return build_attributed_graph(
        build_graph(labels > 0, create_label_sampler(labels)), frame, maps, labels
    )


def compute_template_id(frame: np.ndarray) -> str:
    """Hash the pixels of `frame`, since a file name may identify a patient."""
    return "case-" + compute_digest({"frame": (frame * 255).round().astype(np.uint8)})[:8]


def quantize_view(view: View | None) -> View | None:
    """Round to 5 degrees: enough to select templates, too coarse to identify a cine."""
    return view and View(5 * round(view.primary / 5), 5 * round(view.secondary / 5))


def make_template(network: VesselNetwork, angiogram: Angiogram, labels: np.ndarray) -> Template:
    """Return a template that stores its frame, blurred away from the vessels and without text."""
    (prediction,) = predict_with_orientation(network, [angiogram], [labels > 0])
    frame, labels = prediction.frame, prediction.grid.resample_labels(labels)
    blurred = blur_surroundings(
        prediction.grid.compute_working_frame(remove_text(angiogram.pixels)), labels > 0
    )
    png = io.BytesIO()
    Image.fromarray(np.dstack([(blurred * 255).round().astype(np.uint8), labels])).save(png, "PNG")
    graph, view = (
        build_labelled_graph(frame, labels, prediction.maps),
        quantize_view(angiogram.view),
    )
    today = date.today().isoformat()
    return Template(compute_template_id(frame), graph, "annotated", view, png.getvalue(), today)


def decode_template_image(template: Template) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame and the label map in a user template's `image_png`."""
    grey, labels = np.moveaxis(np.asarray(Image.open(io.BytesIO(template.image_png))), 2, 0)
    return grey / np.float32(255), labels


def _recompute_descriptors(template: Template, network: VesselNetwork) -> Template:
    frame, labels = decode_template_image(template)
    return replace(template, graph=build_labelled_graph(frame, labels, run_network(network, frame)))


def load_libraries(paths: Iterable[Path], network: VesselNetwork) -> Library:
    """Merge libraries, with descriptors valid for `network`. Of equal ids, the last is kept.

    The first library's `matcher_weights` are kept, unless any template was written by `train`.
    """
    templates, network_id, matcher_weights = (
        {},
        compute_network_id(network),
        list[Mapping[str, np.ndarray]](),
    )
    for path in paths:
        library = Library.load(path)
        is_stale = library.network_id != network_id
        if is_stale and not all(template.image_png for template in library.templates):
            raise CoronaryMGMError(
                f"{path}: this library holds no frames, and belongs to another model"
            )
        for template in library.templates:
            templates[template.id] = (
                _recompute_descriptors(template, network) if is_stale else template
            )
        matcher_weights.append({} if is_stale else library.matcher_weights)
    has_only_user_templates = all(template.is_user_template for template in templates.values())
    return Library(
        tuple(templates.values()),
        network_id,
        matcher_weights[0] if matcher_weights and has_only_user_templates else {},
    )
