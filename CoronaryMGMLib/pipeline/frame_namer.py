"""Runs the per-frame stages on a device: segmentation, graph extraction and matching."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from ..errors import NoTreeError
from ..matching.matcher import Matcher, MatchResult, Query
from ..model import Model
from ..options import Options
from ..results.corrections import Corrections
from ..results.labelling import Provenance
from ..segmentation.network import fuse_batch_norm
from ..tensors import select_device
from .graph_extraction import FrameGraph, extract_frame_graph
from .named_frame import NamedFrame
from .prefetch import map_with_prefetch
from .segmentation_stage import FrameRequest, FrameSegmentation, FrameSegmenter
from .templates import load_libraries

T = TypeVar("T")
_CUDA_BATCH_SIZE = 8  # frames
# numpy's products are small here, and its idle threads would spin on the cores that torch needs.
limit_blas_threads = ThreadpoolController().select(internal_api="openblas").wrap(limits=1)


@dataclass(frozen=True)
class TracedFrame:
    """A frame whose graph has not been matched."""

    frame_graph: FrameGraph
    query: Query
    corrections: Corrections | None


class FrameNamer:
    """Holds a model and its templates. With device "auto", it falls back to the CPU on an error."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.model = Model.load(options.model_path)
        self.library = load_libraries(options.library_paths, self.model.image)
        self._ids = self.model.id, self.library.id
        self._create_stages()
        self._target_device = select_device(options.device)
        self.batch_size = _CUDA_BATCH_SIZE if self._target_device.type == "cuda" else 1

    @property
    def provenance(self) -> Provenance:
        return Provenance(*self._ids, self.options.extent, self.options.m, self.matcher.device.type)

    def segment_frame(self, request: FrameRequest) -> FrameSegmentation:
        return self._run_on_device(lambda: self.segmenter.segment_frames([request])[0])

    def name_frame(self, request: FrameRequest) -> NamedFrame:
        """Raise NoTreeError if the frame shows no coronary tree."""
        (outcome,) = self._run_on_device(lambda: self._name_batch([request]))
        if isinstance(outcome, NoTreeError):
            raise outcome
        return outcome

    def name_batches(
        self, create_batches: Callable[[], Iterable[list[FrameRequest]]]
    ) -> list[NamedFrame | NoTreeError]:
        """Return one outcome per request. A fallback to the CPU calls `create_batches` again."""
        return self._run_on_device(
            lambda: [*chain(*map_with_prefetch(self._name_batch, create_batches()))]
        )

    def trace_batches(
        self, create_batches: Callable[[], Iterable[list[FrameRequest]]]
    ) -> list[TracedFrame | NoTreeError]:
        """Like `name_batches`, without matching."""
        return self._run_on_device(
            lambda: [*chain(*map_with_prefetch(self._trace_batch, create_batches()))]
        )

    def match_queries(self, queries: Sequence[Query]) -> list[MatchResult]:
        size = self.batch_size
        batches = [queries[start : start + size] for start in range(0, len(queries), size)]
        return self._run_on_device(lambda: [*chain(*map_with_prefetch(self._match_batch, batches))])

    def _match_batch(self, queries: Sequence[Query]) -> list[MatchResult]:
        return self.matcher.match_queries(queries, self.options.m) if queries else []

    def _name_batch(self, requests: Sequence[FrameRequest]) -> list[NamedFrame | NoTreeError]:
        frames = self._trace_batch(requests)
        queries = [frame.query for frame in frames if isinstance(frame, TracedFrame)]
        matches = iter(self._match_batch(queries))
        return [
            NamedFrame(frame.frame_graph, next(matches), frame.corrections)
            if isinstance(frame, TracedFrame)
            else frame
            for frame in frames
        ]

    def _trace_batch(self, requests: Sequence[FrameRequest]) -> list[TracedFrame | NoTreeError]:
        extract = partial(extract_frame_graph, used_columns=self.matcher.used_columns)
        graphs = [*map(extract, requests, self.segmenter.segment_frames(requests))]
        for index, request in enumerate(requests):
            # A frame with a reader's lesion has a tree, even if another model doubts that.
            has_annotations = request.corrections and request.corrections.readings
            if has_annotations and isinstance(graphs[index], NoTreeError):
                unchecked = replace(request, skip_tree_check=True)
                graphs[index] = extract(unchecked, self.segmenter.segment_frames([unchecked])[0])
        return [
            TracedFrame(
                graph,
                Query(graph.graph, request.angiogram.view, graph.pins, request.side),
                request.corrections,
            )
            if isinstance(graph, FrameGraph)
            else graph
            for request, graph in zip(requests, graphs, strict=True)
        ]

    def _create_stages(self) -> None:
        network = self.model.matcher.with_weights(self.library.matcher_weights)
        self.matcher = Matcher(network, self.library.templates)
        self.segmenter = FrameSegmenter(fuse_batch_norm(self.model.image), self.options.extent)

    def _move_to(self, device: torch.device) -> None:
        if device.type != self.matcher.device.type:
            self.model.image.to(device)
            self.model.matcher.to(device)
            self._create_stages()

    @limit_blas_threads
    def _run_on_device(self, function: Callable[[], T]) -> T:
        try:
            self._move_to(self._target_device)
            return function()
        except RuntimeError:  # how torch reports a GPU that is unusable or out of memory
            if self.options.device != "auto" or self._target_device.type == "cpu":
                raise
        self._target_device = torch.device("cpu")
        self.model = Model.load(self.options.model_path)
        self._create_stages()
        return function()
