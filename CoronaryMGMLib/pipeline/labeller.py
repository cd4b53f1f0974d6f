"""The pipeline's entry point: frame, vessels, graph, diameters, features, names."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..angiogram import Angiogram
from ..imaging.cine import Cine
from ..matching.library import Library
from ..model import Model
from ..options import Options
from ..results.case_result import CaseRequest, CaseResult
from ..results.corrections import Corrections
from ..results.labelling import Labelling
from .cine_labeller import CineLabeller, Progress
from .frame_consistency import finalize_frames
from .frame_counting import add_frame_counts
from .frame_namer import FrameNamer
from .lesion_tracks import KeyFrame
from .segmentation_stage import FrameRequest


class Labeller:
    """Loads a model and its templates once, to label any number of frames and cines."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.namer = FrameNamer(self.options)

    @property
    def model(self) -> Model:
        return self.namer.model

    @property
    def library(self) -> Library:
        return self.namer.library

    def label(
        self,
        angiogram: Angiogram,
        mask: np.ndarray | None = None,
        corrections: Corrections | None = None,
    ) -> Labelling:
        """Label a single frame. With `mask`, name exactly its pixels."""
        frame = self.namer.name_frame(FrameRequest(angiogram, mask, corrections))
        return finalize_frames(self.namer, [frame], [True], KeyFrame(0))[0](angiogram)

    def label_case(
        self, cine: Cine, request: CaseRequest, progress: Progress = lambda fraction, stage: None
    ) -> CaseResult:
        """Label the frames that `request` selects. `request.options.labeller` is not read."""
        corrections, options = request.corrections, request.options
        cine = cine.with_geometry(corrections.view, corrections.spacing or options.spacing)
        labeller = CineLabeller(
            self.namer, cine, options.masks, request.frame_corrections, corrections.side or ""
        )
        progress(0.1, "Finding and naming the vessels")
        key_frame = labeller.select_key_frame() if request.key_frame is None else request.key_frame
        has_spacing = cine.read_frame(key_frame).spacing  # raises for a frame that does not exist
        if options.catheter_french and not has_spacing:
            cine = labeller.calibrate_on_catheter(key_frame, options.catheter_french)
            labeller = replace(labeller, cine=cine)
        if options.all_frames and cine.count > 1:
            frames = sorted(request.listed_frames) if options.masks else None
            labellings = {
                x.frame: x for x in labeller.label_all_frames(key_frame, frames, progress)
            }
            key_frame = min(labellings, key=lambda frame: abs(frame - key_frame))
        else:
            labellings = labeller.label_frames(key_frame, request.listed_frames)
        ranges = corrections.frame_count_ranges
        labellings[key_frame] = add_frame_counts(labeller, labellings[key_frame], ranges)
        return CaseResult(labellings, key_frame, request.id)
