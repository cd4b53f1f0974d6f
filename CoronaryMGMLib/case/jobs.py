"""Computing a case's result, in this process or in the worker process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..angiogram import Angiogram
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.timeline import Timeline
from ..options import HASH_PREFIX
from ..pipeline.model_cache import get_cached_labeller
from ..results.case_result import CaseRequest, CaseResult
from ..storage.model_files import compute_setup_hash

Progress = Callable[[float, str], None]  # receives the completed fraction and the stage's name


def ignore_progress(fraction: float, stage: str) -> None:
    """The default `Progress` callback."""


def compute_case_result(
    cine: Cine, request: CaseRequest, progress: Progress = ignore_progress
) -> CaseResult:
    progress(0.05, "Loading the model")
    options = request.options.labeller
    for name in (options.model, *options.templates):
        if name.startswith(HASH_PREFIX):
            raise CoronaryMGMError(
                f"the case was labelled with a model or template library ({name}) whose file is "
                "not known on this computer; give its path in the model or templates option"
            )
    result = get_cached_labeller(options).label_case(cine, request, progress)
    return replace(result, setup_id=compute_setup_hash(options))


@dataclass(frozen=True)
class LabelJob:
    """A request with the decoded frames that it needs, for transfer to the worker process."""

    request: CaseRequest
    angiograms: Mapping[int, Angiogram]
    timeline: Timeline
    frame_time_ms: float | None = None

    @staticmethod
    def from_cine(cine: Cine, request: CaseRequest) -> LabelJob:
        """Include every undamaged frame, since the pipeline chooses which ones it reads."""
        timeline = cine.timeline
        frames = np.flatnonzero(np.isfinite(timeline.fill)).tolist()
        angiograms = {frame: cine.read(frame) for frame in frames}
        return LabelJob(request, angiograms, timeline, cine.frame_time_ms)

    def run(self, progress: Progress = ignore_progress) -> CaseResult:
        def read_frame(frame: int) -> Angiogram:
            if frame not in self.angiograms:
                raise CoronaryMGMError(f"frame {frame} is damaged and cannot be decoded")
            return self.angiograms[frame]

        cine = Cine(
            len(self.timeline.fill),
            read_frame,
            cached_timeline=self.timeline,
            frame_time_ms=self.frame_time_ms,
        )
        return compute_case_result(cine, self.request, progress)
