"""`<stem>.qca.html`: one printable page for each lesion of a case."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from ..anatomy import BY_LABEL, Segment
from ..angiogram import Spacing
from ..measuring.profiles import compute_lesion_profile
from ..results.labelling import Labelling
from ..results.lesions import Contour, Lesion
from .charts import Chart, Drawing, mark_profile, plot_profile
from .formatting import describe_scale, describe_stenosis, format_size
from .overlay import Overlay
from .templates import encode_jpeg, render_template

_SIDE = 360  # of the zoomed image, in SVG units, as are the sizes below
_TICK_START, _TICK_END, _LABEL_OFFSET = 5, 20, 31  # from the vessel's edge
_MIN_LABEL_DISTANCE = 20
_MIN_FIELD = 0.2  # of the frame's side


@dataclass(frozen=True)
class Zoom:
    """The `box` of a frame, as left, top, right and bottom in its pixels."""

    box: tuple[float, float, float, float]
    jpeg: bytes
    scale_bar: Drawing
    marks: Drawing
    side: int = _SIDE


@dataclass(frozen=True)
class _Sheet:
    lesion: Lesion
    segment: Segment
    labelling: Labelling
    scale: str
    unit: str
    zoom: Zoom
    chart: Chart | None
    rows: list[tuple[None, tuple[str, str]]]
    frame_size: tuple[int, int]
    locator_jpeg: bytes


def _draw_scale_bar(field_px: float, spacing: Spacing | None) -> Drawing:
    field, unit = (field_px * spacing.mm, "mm") if spacing else (field_px, "px")
    lengths = np.outer([0.1, 1, 10, 100], [1, 2, 5]).ravel()
    length = lengths[lengths <= field / 3].max()
    drawing = Drawing()
    drawing.add_path("bar", [(12, _SIDE - 12), (12 + _SIDE * length / field, _SIDE - 12)])
    drawing.add_text((12, _SIDE - 26), f"{length:g} {unit}", "start")
    return drawing


def _add_tick(
    drawing: Drawing, label: str, centre: np.ndarray, normal: np.ndarray, radius: float
) -> None:
    """Point at a section from outside the vessel, on the side where no other label is near."""
    label_points = np.reshape([(text.x, text.y) for text in drawing.texts], (-1, 2))
    for extension, direction in ((e, d) for e in (0, 24, 48) for d in (normal, -normal)):
        label_point = centre + direction * (radius + extension + _LABEL_OFFSET)
        if (np.hypot(*(label_points - label_point).T) >= _MIN_LABEL_DISTANCE).all():
            break
    offsets = radius + np.array([_TICK_START, extension + _TICK_END])
    drawing.add_path("tick", centre + np.outer(offsets, direction))
    drawing.add_text(label_point, label)


def _draw_contour(
    contour: Contour, lesion: Lesion, corner: np.ndarray, scale: np.ndarray
) -> Drawing:
    def project(points: np.ndarray) -> np.ndarray:
        return np.asarray((points[..., ::-1] + 0.5 - corner) * scale)

    drawing = Drawing()
    for style, sizes in (("reference", contour.references), ("edge", contour.diameters)):
        for edge in project(contour.compute_edges(sizes)):
            drawing.add_path(style, edge)
    narrowest = int(np.hypot(*(contour.centres - (lesion.row, lesion.column)).T).argmin())
    for label, index, sign in zip("MPD", (narrowest, *contour.marks), (1, -1, -1), strict=True):
        diameter = np.nanmax([contour.diameters[index], contour.references[index], 4])
        normal = sign * contour.normals[index, ::-1] * scale
        length = float(np.hypot(*normal))
        centre = project(contour.centres[index])
        _add_tick(drawing, label, centre, normal / length, diameter / 2 * length)
    return drawing


def zoom_lesion(image: Image.Image, lesion: Lesion, spacing: Spacing | None) -> Zoom:
    """Crop a square that holds the whole contour and its labels."""
    points = lesion.contour.centres if lesion.contour else np.array([[lesion.row, lesion.column]])
    lower, upper = points.min(0)[::-1], points.max(0)[::-1]
    # A pixel's width and height, in units of the square pixel of the same area.
    pixel = np.array([spacing.column_mm, spacing.row_mm]) / spacing.mm if spacing else np.ones(2)
    frame_side = (pixel * image.size).max()
    field = max(1.4 * ((upper - lower) * pixel).max() + 0.08 * frame_side, _MIN_FIELD * frame_side)
    size = (field / pixel).round()
    corner, scale = ((lower + upper - size) / 2).round(), _SIDE / size
    left, top, right, bottom = np.r_[corner, corner + size].tolist()
    crop = ImageOps.autocontrast(image.crop(box := (left, top, right, bottom)))
    if lesion.contour:
        marks = _draw_contour(lesion.contour, lesion, corner, scale)
    else:
        marks = Drawing()
        _add_tick(marks, "M", (lower + 0.5 - corner) * scale, np.array([0.7, -0.7]), _SIDE / 12)
    jpeg = encode_jpeg(crop.resize((2 * _SIDE, 2 * _SIDE), Image.Resampling.BICUBIC))
    return Zoom(box, jpeg, _draw_scale_bar(size[0] * pixel[0], spacing), marks)


def _plot_lesion(lesion: Lesion, spacing: Spacing | None) -> Chart | None:
    if not lesion.contour or not np.isfinite(lesion.contour.diameters).any():
        return None
    profile = compute_lesion_profile(lesion, spacing)
    chart = plot_profile(profile, (560, 150))
    distances = profile.lesions[0][0], *profile.distances[list(lesion.contour.marks)]
    for label, distance in zip("MPD", distances, strict=True):
        mark_profile(chart, profile, distance, label)
    return chart


def _list_measures(lesion: Lesion, spacing: Spacing | None) -> list[tuple[str, str]]:
    spread = "single frame, no spread"
    if len(lesion.percents) > 1:
        spread = f"SD {np.std(lesion.percents, ddof=1):.1f} points in {len(lesion.percents)} frames"
    return [
        ("Diameter stenosis", describe_stenosis(lesion.percent)),
        ("Spread", spread),
        ("Minimal diameter", format_size(lesion.minimal, spacing, 2)),
        ("Reference diameter", format_size(lesion.reference, spacing, 2)),
        ("Length", format_size(lesion.length, spacing)),
        ("Verdict", lesion.verdict),
        ("Set by the reader", ", ".join(lesion.set_by_user) or "nothing"),
    ]


def _create_sheet(overlay: Overlay, lesion: Lesion) -> _Sheet:
    labelling, spacing = overlay.labelling, overlay.labelling.spacing
    return _Sheet(
        lesion,
        BY_LABEL[lesion.label],
        labelling,
        describe_scale(spacing),
        "mm" if spacing else "px",
        zoom_lesion(overlay.image, lesion, spacing),
        _plot_lesion(lesion, spacing),
        [(None, cells) for cells in _list_measures(lesion, spacing)],
        overlay.image.size,
        encode_jpeg(ImageOps.contain(overlay.image, (256, 256))),
    )


def render_qca_sheets(
    name: str, subject_title: str, lesions: Iterable[tuple[Overlay, Lesion]]
) -> bytes:
    """Each of `lesions` is one of its overlay's `labelling.lesions`."""
    sheets = [_create_sheet(overlay, lesion) for overlay, lesion in lesions]
    model_id = sheets[0].labelling.provenance.model_id
    return render_template(
        "qca.html",
        title=f"{name}: QCA",
        name=name,
        subject_title=subject_title,
        model_id=model_id,
        sheets=sheets,
    )
