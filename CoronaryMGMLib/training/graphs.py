"""The graphs that the matcher learns from: clean templates, and realistic queries."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from skimage.segmentation import expand_labels

from ..anatomy import LABEL_COUNT, OTHER, SEGMENTS
from ..errors import CoronaryMGMError
from ..graph.arteries import build_graph, create_label_sampler
from ..graph.features import PROBABILITIES
from ..imaging.grid import WORKING_SIDE, Grid
from ..matching.decoding import decode_tree
from ..matching.library import AttributedGraph, Template
from ..pipeline.templates import (
    build_attributed_graph,
    build_labelled_graph,
    compute_template_id,
    quantize_view,
)
from ..segmentation.inference import VesselMaps, run_network
from ..segmentation.network import VesselNetwork
from ..segmentation.postprocessing import compute_vessel_mask
from ..tensors import create_autocast, to_array, to_tensor
from .augment import Augmenter, warp_images, warp_labels
from .datasets import AnnotatedFrame
from .matcher import get_graph_side
from .partial_labels import ARTERY_OF_CODE, LIKELIHOOD
from .samples import Sample


def predict_maps(network: VesselNetwork, frame: np.ndarray) -> VesselMaps:
    with create_autocast(next(network.parameters()).device):
        return run_network(network, frame.astype(np.float32))


def augment_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Return the frame as another C-arm might show it, which the network has not memorised."""
    augmenter = Augmenter(1, WORKING_SIDE, torch.device("cpu"), rng)
    grid, planes = augmenter.draw_grid(), (sample.frame, sample.annotation, sample.known_codes)
    frames, *label_maps = (to_tensor(plane)[None, None] for plane in planes)
    frame = to_array(augmenter.vary_equipment(warp_images(frames, grid))[0, 0])
    annotation, codes = (to_array(warp_labels(labels, grid)[0, 0]) for labels in label_maps)
    frame = Grid(frame.shape).compute_working_frame(frame)
    return Sample(frame, annotation, view=sample.view, kind=sample.kind, pseudo_codes=codes)


def infer_segment_labels(case: AnnotatedFrame, network: VesselNetwork) -> np.ndarray:
    """Return the labels, in which a region named by artery has its most probable segment."""
    if not case.is_named_by_artery:
        return case.labels
    grid, labels = Grid.from_angiogram(case.angiogram, case.labels > 0), case.labels.copy()
    maps, arteries = (
        predict_maps(network, grid.compute_working_frame(case.angiogram.pixels)),
        ARTERY_OF_CODE[1:LABEL_COUNT],
    )
    stretches = np.zeros(labels.shape, int)
    for number, (_, region) in enumerate(case.regions, 1):
        stretches[region] = number
    stretches = expand_labels(stretches, 2) * (labels >= LABEL_COUNT)
    for region in (stretches == number for number in np.unique(stretches[stretches > 0])):
        odds = maps.sample_probabilities(grid.to_working(np.argwhere(region))).mean(0) + 1e-9
        artery = ARTERY_OF_CODE[np.bincount(labels[region]).argmax()]
        labels[region] = (odds * (arteries == artery)).argmax() + 1
    return labels


def build_templates(sample: Sample, network: VesselNetwork) -> Iterator[Template]:
    """Yield the annotated vessels' graph, and with pseudo-labels the predicted whole tree's."""
    frame, labels = sample.frame.astype(np.float32), sample.annotation
    maps, name, view = (
        predict_maps(network, frame),
        compute_template_id(frame),
        quantize_view(sample.view),
    )
    if labels.max() < LABEL_COUNT:
        yield Template(name, build_labelled_graph(frame, labels, maps), sample.origin, view)
    else:
        yield Template(
            f"{name}-named", _build_named_graph(sample, labels > 0, maps), "model-labelled", view
        )
    if sample.pseudo_codes is not None:
        whole = compute_vessel_mask(maps, "whole", labels.shape) | (labels > 0)
        yield Template(
            f"{name}-whole", _build_named_graph(sample, whole, maps), "model-labelled", view
        )


def _build_named_graph(sample: Sample, mask: np.ndarray, maps: VesselMaps) -> AttributedGraph:
    """Nodes with a label keep it. The network names the rest, as far as their codes allow."""
    codes = expand_labels(sample.known_codes, 2)
    exact = codes * (codes < LABEL_COUNT)
    traced = build_graph(mask, create_label_sampler(exact, maps.sample_probabilities))
    graph = build_attributed_graph(traced, sample.frame.astype(np.float32), maps, codes)
    odds = (graph.descriptors[:, PROBABILITIES] + 1e-4) * (LIKELIHOOD[graph.labels] + 0.01)
    posteriors = np.pad(odds / odds.sum(1, keepdims=True), ((0, 0), (1, 0)))
    pins = {node: int(x) for node, x in enumerate(graph.labels) if 0 < x < OTHER.label}
    return replace(
        graph,
        labels=decode_tree(posteriors, graph, get_graph_side(graph), [], pins)[0].astype(np.uint8),
    )


def build_queries(
    sample: Sample, network: VesselNetwork, rng: np.random.Generator
) -> Iterator[Template]:
    """Yield the graphs of a predicted mask, and of the annotated one, in a random transform.

    Their labels may be partial.
    """
    sample = augment_sample(sample, rng)
    maps, codes = predict_maps(network, sample.frame), expand_labels(sample.known_codes, 2)
    masks = [compute_vessel_mask(maps, "whole", codes.shape)]
    if (draw := rng.random()) < 0.6:
        masks.append(sample.annotation > 0)
    elif draw < 0.75:
        masks.append(compute_vessel_mask(maps, "focus", codes.shape))
    for mask in masks:
        with suppress(CoronaryMGMError):  # the transform lost the tree
            graph = build_attributed_graph(
                build_graph(mask, maps.sample_probabilities), sample.frame, maps, codes
            )
            if graph.labels.any():
                yield Template("", graph, sample.origin)


def select_library_templates(templates: list[Template], counts: dict[str, int]) -> list[Template]:
    """Return at most `counts` of each origin, preferring small ones with rare segments."""
    selected: list[Template] = []
    for origin, count in counts.items():
        pool = [template for template in templates if template.origin == origin]
        has_label = np.zeros((len(pool), len(SEGMENTS) + 1))
        for row, template in zip(has_label, pool, strict=True):
            row[template.graph.labels] = 1
        has_label[:, [0, OTHER.label]] = 0
        label_counts, is_available = np.zeros(has_label.shape[1]), np.ones(len(pool), bool)
        sizes = np.array([len(template.graph.labels) for template in pool])
        for _ in range(min(count, len(pool))):
            best = np.where(
                is_available, has_label @ (1 / (label_counts + 5)) / np.sqrt(sizes + 10), -1
            ).argmax()
            label_counts += has_label[best]
            is_available[best] = False
            selected.append(pool[best])
    return selected
