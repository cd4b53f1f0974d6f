"""A case's report: one HTML file with the frame, the overlay, the tables and the diameter plots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..anatomy import BY_LABEL, OTHER
from ..measuring.profiles import Profile, compute_artery_profile, get_artery_title
from ..results.labelling import Labelling
from ..results.lesions import Lesion
from .charts import Chart, mark_profile, plot_profile
from .formatting import (
    FRAME_COUNT_HEADINGS,
    LESION_HEADINGS,
    SEGMENT_HEADINGS,
    describe_doubt,
    describe_scale,
    format_frame_count_cells,
    format_lesion_cells,
    format_segment_cells,
)
from .overlay import Overlay
from .templates import encode_jpeg, render_template

_MIN_PLOTTED_DIAMETERS = 9


def _plot_arteries(labelling: Labelling) -> Iterator[tuple[Profile, Chart]]:
    segments = (summary.segment for summary in labelling.segments if summary.segment is not OTHER)
    for segment in {get_artery_title(segment): segment for segment in segments}.values():
        profile = compute_artery_profile(labelling, segment)
        if np.isfinite(profile.diameters).sum() >= _MIN_PLOTTED_DIAMETERS:
            chart = plot_profile(profile)
            for distance, lesion in profile.lesions:
                mark_profile(chart, profile, distance, lesion.caption)
            yield profile, chart


def render_report_page(
    name: str,
    subject_title: str,
    labelling: Labelling,
    overlay: Overlay,
    filled_png: bytes,
    run_webp: bytes,
    lesions: Sequence[tuple[int, Lesion]],
    thumbnails: Mapping[int, bytes],
) -> bytes:
    """`lesions` come with their frames. `thumbnails` are the frame counts' frames, in JPEG."""
    return render_template(
        "report.html",
        title=name,
        subject_title=subject_title,
        model_id=labelling.provenance.model_id,
        labelling=labelling,
        scale=describe_scale(labelling.spacing),
        doubt=describe_doubt(labelling),
        filled_png=filled_png,
        outlined_jpeg=encode_jpeg(overlay.draw_outlined()),
        raw_jpeg=encode_jpeg(overlay.image),
        run_webp=run_webp,
        segment_headings=SEGMENT_HEADINGS,
        segment_rows=[(x.segment, format_segment_cells(x)) for x in labelling.segments],
        lesion_headings=(*LESION_HEADINGS, "Frame"),
        lesion_rows=[
            (BY_LABEL[lesion.label], (*format_lesion_cells(lesion, labelling.spacing), frame))
            for frame, lesion in lesions
        ],
        frame_count_headings=FRAME_COUNT_HEADINGS,
        frame_count_rows=[(None, format_frame_count_cells(x)) for x in labelling.frame_counts],
        thumbnails=thumbnails,
        profiles=list(_plot_arteries(labelling)),
    )
