"""The edits that create or change a reader's annotation of a lesion."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import CoronaryMGMError
from ..results.branches import Branches
from ..results.corrections import CaseCorrections, Corrections
from ..results.lesions import LesionAnnotation, Point
from .edits import EditContext, FrameEdit

_MIN_MEASURED_LENGTH = 0.02  # fraction of the frame's longer side


@dataclass(frozen=True)
class LesionEdit(FrameEdit):
    @abstractmethod
    def create_annotation(self, context: EditContext) -> tuple[Point, LesionAnnotation]:
        """Return the annotation's key in `Corrections.readings`, and its new value."""

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        key, annotation = self.create_annotation(context)
        return replace(corrections, readings={**corrections.readings, key: annotation})

    def _validate_vessel_point(self, context: EditContext, point: Point) -> Point:
        point = context.validate_point(self.frame, point)
        Branches(context.get_labelling(self.frame)).find_branch(*point)  # raises off any vessel
        return point


@dataclass(frozen=True)
class MeasureLesion(LesionEdit):
    """Measure the vessel between two points."""

    start: Point
    end: Point

    def create_annotation(self, context: EditContext) -> tuple[Point, LesionAnnotation]:
        ends = tuple(
            self._validate_vessel_point(context, point) for point in (self.start, self.end)
        )
        distance = np.hypot(*np.subtract(ends[0], ends[1]))
        min_distance = _MIN_MEASURED_LENGTH * max(context.get_labelling(self.frame).labels.shape)
        if distance < min_distance:
            raise CoronaryMGMError(
                f"start and end are too close together: {distance:.0f} pixels; "
                f"expected at least {min_distance:.0f}"
            )
        return context.validate_point(self.frame, np.mean(ends, 0)), LesionAnnotation(ends=ends)


@dataclass(frozen=True)
class RecordOcclusion(LesionEdit):
    point: Point

    def create_annotation(self, context: EditContext) -> tuple[Point, LesionAnnotation]:
        return self._validate_vessel_point(context, self.point), LesionAnnotation("occluded")


@dataclass(frozen=True)
class _ListedLesionEdit(LesionEdit):
    """An edit of the lesion that the frame's result lists as `number`."""

    number: int

    @abstractmethod
    def revise(self, annotation: LesionAnnotation, context: EditContext) -> LesionAnnotation: ...

    def create_annotation(self, context: EditContext) -> tuple[Point, LesionAnnotation]:
        lesion = context.get_labelling(self.frame).get_lesion(self.number)
        key = lesion.reading or context.validate_point(self.frame, (lesion.row, lesion.column))
        annotations = context.get_frame_corrections(self.frame).readings
        return key, self.revise(annotations.get(key, LesionAnnotation()), context)

    def get_log_details(self, context: EditContext) -> dict[str, Any]:
        """Add the lesion's position and percentage, because a rerun may renumber the lesions."""
        row = context.get_labelling(self.frame).get_lesion(self.number).to_row(None)
        keys = "syntax", "row", "column", "percent_diameter"
        return super().get_log_details(context) | {key: getattr(row, key) for key in keys}


@dataclass(frozen=True)
class _VerdictEdit(_ListedLesionEdit):
    def apply(self, context: EditContext) -> CaseCorrections:
        """Also revise the lesion's annotations in other frames, so that the last verdict holds."""
        context = replace(context, corrections=super().apply(context))
        for frame, labelling in context.labellings.items():
            lesions = (*labelling.lesions, *labelling.rejected_lesions)
            annotations = context.corrections.frames.get(frame)
            if annotations and any(
                lesion.number == self.number and lesion.reading in annotations.readings
                for lesion in lesions
            ):
                revised = FrameEdit.apply(replace(self, frame=frame), context)
                context = replace(context, corrections=revised)
        return context.corrections


@dataclass(frozen=True)
class AcceptLesion(_VerdictEdit):
    """Accept a candidate, or restore a rejected lesion."""

    def revise(self, annotation: LesionAnnotation, context: EditContext) -> LesionAnnotation:
        if context.get_labelling(self.frame).get_lesion(self.number).is_occlusion:
            return replace(annotation, verdict="occluded")  # holds if another model misses it
        is_rejected = annotation.verdict == "rejected"
        return replace(annotation, verdict="accepted") if is_rejected else annotation


@dataclass(frozen=True)
class RejectLesion(_VerdictEdit):
    def revise(self, annotation: LesionAnnotation, context: EditContext) -> LesionAnnotation:
        return replace(annotation, verdict="rejected")


@dataclass(frozen=True)
class MoveEdge(_ListedLesionEdit):
    """Make the nearer edge of the lumen pass through `point`."""

    point: Point

    def revise(self, annotation: LesionAnnotation, context: EditContext) -> LesionAnnotation:
        point = context.validate_point(self.frame, self.point)
        return replace(annotation, edges=(*annotation.edges, point))


@dataclass(frozen=True)
class MoveReference(_ListedLesionEdit):
    """Take the reference diameter at the given points. None leaves a point unchanged."""

    proximal: Point | None = None
    distal: Point | None = None

    def revise(self, annotation: LesionAnnotation, context: EditContext) -> LesionAnnotation:
        proximal, distal = (
            None if point is None else context.validate_point(self.frame, point)
            for point in (self.proximal, self.distal)
        )
        return replace(
            annotation, proximal=proximal or annotation.proximal, distal=distal or annotation.distal
        )
