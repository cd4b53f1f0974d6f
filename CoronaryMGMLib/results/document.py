"""The typed contents of a result's JSON file: a labelling without its label map, and metadata."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ..angiogram import Spacing, View
from .case_result import CaseOptions
from .corrections import Corrections
from .frame_counts import FrameCount
from .labelling import Labelling, NamedNode, Provenance, Vote
from .lesion_geometry import LesionGeometry
from .lesions import Lesion
from .notes import get_note_cells
from .rows import LesionRow, SegmentRow

_TYPICAL_FIELD_MM = 130


@dataclass(frozen=True, kw_only=True)
class FrameSummary:
    """The part of one frame's result that tables, studies and the worklist use."""

    frame: int
    rows: int
    columns: int
    view: View | None = None
    spacing: Spacing | None = None
    model_id: str = ""
    library_id: str = ""
    extent: str = "whole"
    m: int = 3
    device: str = "cpu"
    trunk_confidence: float | None = None
    doubts: tuple[str, ...] = ()
    edited: bool = False  # whether this frame has corrections
    segments: tuple[SegmentRow, ...] = ()
    lesions: tuple[LesionRow, ...] = ()
    rejected_lesions: tuple[LesionRow, ...] = ()
    frame_counts: tuple[FrameCount, ...] = ()
    # The next fields describe the case.
    pixels: str | None = None  # the hash of all its frames; None before release 0.3.0
    study: str | None = None
    header_study: str | None = None
    subject: str | None = None
    visit: str | None = None
    release: str | None = None
    frames: tuple[int, ...] = ()  # those with files of their own; set in the key frame's result
    automatic: bool = True  # whether the case has no corrections at all
    side: str | None = None  # the reader's choice
    frame_count_ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    input_bytes: int | None = None
    job: str | None = None  # the hash of everything that determines the result
    mask: str | None = None  # the hash of the mask file
    corrections: str | None = None  # `CaseCorrections.id`
    # The index derives the remaining fields from the rest of the result, which does not store them.
    lesion_geometries: Mapping[int, LesionGeometry] = field(default_factory=dict)  # by number
    has_qca_sheets: bool = False

    @property
    def approximate_pixel_mm(self) -> float:
        """The calibration, or else that of a typical field of view. It serves tolerances only."""
        return self.spacing.mm if self.spacing else _TYPICAL_FIELD_MM / max(self.rows, self.columns)

    @staticmethod
    def from_labelling(
        labelling: Labelling, corrections: Corrections | None = None, /, **case_fields: Any
    ) -> FrameSummary:
        """`corrections` supply the user's names and notes."""
        names, notes = (corrections.names, corrections.notes) if corrections else ({}, {})
        segments = zip(
            labelling.segments, get_note_cells(labelling, "segments", notes), strict=True
        )
        lesions = zip(labelling.lesions, get_note_cells(labelling, "lesions", notes), strict=True)
        spacing = labelling.spacing
        return FrameSummary(
            frame=labelling.frame,
            rows=labelling.labels.shape[0],
            columns=labelling.labels.shape[1],
            view=labelling.view,
            spacing=spacing,
            **vars(labelling.provenance),
            trunk_confidence=labelling.trunk_confidence,
            doubts=labelling.doubts,
            edited=bool(corrections and not corrections.is_empty),
            segments=tuple(
                replace(summary.to_row(), user_name=names.get(summary.segment.label), notes=cells)
                for summary, cells in segments
            ),
            lesions=tuple(
                replace(lesion.to_row(spacing), notes=cells) for lesion, cells in lesions
            ),
            rejected_lesions=tuple(lesion.to_row(spacing) for lesion in labelling.rejected_lesions),
            frame_counts=labelling.frame_counts,
            **case_fields,
        )


@dataclass(frozen=True)
class ResultDocument:
    """`options` is set in the key frame's result. `files` maps each file's suffix to its hash."""

    summary: FrameSummary
    nodes: tuple[NamedNode, ...]
    templates: tuple[Vote, ...]
    lesions: tuple[Lesion, ...]
    rejected_lesions: tuple[Lesion, ...]
    options: CaseOptions | None = None
    files: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def from_labelling(
        labelling: Labelling, corrections: Corrections | None = None, /, **case_fields: Any
    ) -> ResultDocument:
        summary = FrameSummary.from_labelling(labelling, corrections, **case_fields)
        return ResultDocument(
            summary, labelling.nodes, labelling.votes, labelling.lesions, labelling.rejected_lesions
        )

    def to_labelling(self, labels: np.ndarray) -> Labelling:
        summary = self.summary
        return Labelling(
            labels,
            self.nodes,
            self.templates,
            summary.frame,
            summary.view,
            summary.spacing,
            Provenance(*(getattr(summary, member.name) for member in fields(Provenance))),
            self.lesions,
            summary.trunk_confidence,
            summary.doubts,
            self.rejected_lesions,
            frame_counts=summary.frame_counts,
        )
