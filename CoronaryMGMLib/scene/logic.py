"""The console's blocking calls, in Slicer's naming convention."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..anatomy import Segment, find_segment
from ..angiogram import USER_CALIBRATION, Spacing
from ..case import edits, lesion_edits
from ..errors import CoronaryMGMError
from ..imaging.grid import Grid
from ..measuring.catheter import FRENCH_MM, measure_catheter
from ..measuring.cross_sections import compute_attenuation
from ..measuring.profiles import compute_artery_profile, compute_lesion_profile
from ..results.branches import Branch, Branches
from ..results.frame_counts import FrameCount
from ..results.lesions import Lesion, Point
from ..study.study import Study
from ..writing.explanation import draw_explanation
from . import display, markups, tables, tasks, templates, volumes
from .case import SceneCase
from .migrations import enable_migrations
from .nodes import Node
from .packages import ensure_packages
from .result import Result
from .review import Review
from .tasks import run_task


def _parse_segment(name: str) -> Segment:
    if segment := find_segment(str(name)):
        return segment
    raise CoronaryMGMError(
        f"'{name}' is not a segment; use a SYNTAX number or a name such as 'mLAD'"
    )


def _get_labelled_segment(result: Result, name: str) -> Segment:
    segment = _parse_segment(name)
    if all(summary.segment is not segment for summary in result.require_labelling().segments):
        raise CoronaryMGMError(f"the result has no segment '{name}'")
    return segment


def _apply_edit(result: Result, edit: edits.Edit, options: dict[str, Any]) -> Result:
    run_task(tasks.apply_edit(result.case, edit, options))
    return result


def _edit_lesion(result: Result, edit: edits.FrameEdit, options: dict[str, Any]) -> Lesion:
    key = run_task(tasks.apply_edit(result.case, edit, options))
    labelling = result.require_labelling()
    lesions = (*labelling.lesions, *labelling.rejected_lesions)
    return next(lesion for lesion in lesions if lesion.reading == key)


def _set_spacing(volume_node: Node, spacing: Spacing | None) -> None:
    case = SceneCase.get_or_create(volumes.ensure_volume(volume_node))
    case.apply_edit(edits.SetSpacing(spacing))
    case.remove_if_empty()


class Logic:
    """Segments are named by SYNTAX number, short name or name. Points are (row, column).

    `options` are those of `label_volume`. After `process`, they change the case's stored options.
    """

    def __init__(self) -> None:
        enable_migrations()

    def process(self, volumeNode: Node, mask: Node = None, **options: Any) -> Result:
        return tasks.label_volume(volumeNode, mask, **options)

    def processAllFrames(self, volumeNode: Node, mask: Node = None, **options: Any) -> Result:
        return tasks.label_cine(volumeNode, mask, **options)

    def results(self, volumeNode: Node) -> list[Result]:
        """Return the results in the scene for a volume or sequence, one for each labelled frame."""
        return Result.list_for_frames(volumes.find_volume(volumeNode))

    def show(self, result: Result, segment: str | None = None, outline: bool | None = None) -> None:
        """Show the result alone in the Red view, and highlight `segment` if it is given."""
        selected = None if segment is None else _parse_segment(segment)
        markups.hide_contours()
        display.show_frame(result.volume, result.frame)
        display.apply_style(result, selected, outline)
        if selected:
            display.centre_on_segment(result, selected)

    def rename(self, result: Result, segment: str, name: str) -> None:
        """Rename a segment, or confirm its name. `matchAgain` then renames its neighbours."""
        label, new_label = _parse_segment(segment).label, _parse_segment(name).label
        result.case.apply_edit(edits.RenameSegment(result.frame, label, new_label))

    def moveOstium(self, result: Result, row: float, column: float) -> None:
        result.case.apply_edit(edits.MoveOstium(result.frame, (row, column)))

    def branchAt(self, result: Result, row: float, column: float) -> Branch:
        return Branches(result.require_labelling()).find_branch(row, column)

    def nameBranch(
        self,
        result: Result,
        row: float,
        column: float,
        name: str,
        downstream: bool = False,
        **options: Any,
    ) -> Result:
        edit = edits.NameBranch(result.frame, (row, column), _parse_segment(name).label, downstream)
        return _apply_edit(result, edit, options)

    def deleteBranch(self, result: Result, row: float, column: float, **options: Any) -> Result:
        return _apply_edit(result, edits.DeleteBranch(result.frame, (row, column)), options)

    def endSegment(
        self, result: Result, row: float, column: float, segment: str | None = None, **options: Any
    ) -> Result:
        """End the segment at that point, or extend the upstream `segment` to it."""
        label = _parse_segment(segment).label if segment else None
        return _apply_edit(result, edits.EndSegment(result.frame, (row, column), label), options)

    def exchangeSides(self, result: Result, **options: Any) -> Result:
        """Exchange the LAD and the circumflex, with their branches."""
        return _apply_edit(result, edits.ExchangeSides(result.frame), options)

    def setSide(self, result: Result, side: str | None, **options: Any) -> Result:
        """Name the vessels as the "left" or the "right" tree. None is the automatic choice."""
        return _apply_edit(result, edits.SetSide(side), options)

    def setKeyFrame(self, result: Result, **options: Any) -> Result:
        """Make `result.frame` the frame that represents its cine in the study."""
        return _apply_edit(result, edits.SetKeyFrame(result.frame), options)

    def frameCounts(self, result: Result) -> tuple[FrameCount, ...]:
        """Return the TIMI frame count of each artery of the result's cine."""
        case_result = result.case.session.result
        return case_result.labellings[case_result.key_frame].frame_counts if case_result else ()

    def setFrameCount(
        self, result: Result, artery: str, frames: tuple[int, int] | None, **options: Any
    ) -> Result:
        """Set the first and last of the `frames` of a count. None restores the automatic ones."""
        arteries = [frame_count.artery for frame_count in self.frameCounts(result)]
        if artery not in arteries:
            raise CoronaryMGMError(f"artery is {artery!r}; this cine has counts for {arteries}")
        return _apply_edit(result, edits.SetFrameCountRange(artery, frames), options)

    def setReader(self, name: str | None) -> None:
        """Log further edits under `name`, except in an open review. None is the login name."""
        SceneCase.default_reader = name = (name or "").strip() or None
        for case in SceneCase.list_all():
            if case.volume and not case.is_from_review:
                case.session.reader = name

    def undo(self, result: Result, **options: Any) -> Result:
        run_task(tasks.step_history(result.case, False, options))
        return result

    def redo(self, result: Result, **options: Any) -> Result:
        run_task(tasks.step_history(result.case, True, options))
        return result

    def matchAgain(self, result: Result, **options: Any) -> Result:
        run_task(tasks.update_result(result.case, options, force=True))
        return result

    def discard(self, result: Result) -> None:
        """Remove the result's nodes and its corrections."""
        result.case.discard_view(result.nodes)

    def explain(self, result: Result, segment: str) -> Image.Image:
        """Return the image of 'Why this name'."""
        return draw_explanation(result.require_labelling(), _get_labelled_segment(result, segment))

    def plot(self, result: Result, segment: str) -> Node:
        """Return the chart node with the diameters along the segment's artery."""
        labelling, selected = result.require_labelling(), _get_labelled_segment(result, segment)
        return tables.plot_profile(compute_artery_profile(labelling, selected))

    def measure(self, result: Result, start: Point, end: Point, **options: Any) -> Lesion:
        """Measure the vessel between two points."""
        return _edit_lesion(result, lesion_edits.MeasureLesion(result.frame, start, end), options)

    def acceptLesion(self, result: Result, number: int, **options: Any) -> Lesion:
        return _edit_lesion(result, lesion_edits.AcceptLesion(result.frame, number), options)

    def rejectLesion(self, result: Result, number: int, **options: Any) -> None:
        _apply_edit(result, lesion_edits.RejectLesion(result.frame, number), options)

    def recordOcclusion(self, result: Result, row: float, column: float, **options: Any) -> Lesion:
        edit = lesion_edits.RecordOcclusion(result.frame, (row, column))
        return _edit_lesion(result, edit, options)

    def moveEdge(
        self, result: Result, number: int, row: float, column: float, **options: Any
    ) -> Lesion:
        """Make the nearer edge of the lumen pass through a point."""
        edit = lesion_edits.MoveEdge(result.frame, number, (row, column))
        return _edit_lesion(result, edit, options)

    def moveReference(
        self,
        result: Result,
        number: int,
        proximal: Point | None = None,
        distal: Point | None = None,
        **options: Any,
    ) -> Lesion:
        edit = lesion_edits.MoveReference(result.frame, number, proximal, distal)
        return _edit_lesion(result, edit, options)

    def showLesion(self, result: Result, number: int) -> Node:
        """Zoom to the lesion, and draw its edges and reference. Return its diameter chart."""
        labelling = result.require_labelling()
        lesion = labelling.get_lesion(number)
        display.zoom_to_lesion(result, lesion)
        display.uncover_lumen(result)
        markups.show_contours(result.volume, result.plane, lesion)
        return tables.plot_profile(compute_lesion_profile(lesion, labelling.spacing))

    def calibrateOnCatheter(self, result: Result, row: float, column: float, french: float) -> None:
        """Fit the catheter's edges around a point on it. The next match is in millimetres."""
        angiogram = result.case.session.cine.read_frame(result.frame)
        grid = Grid.from_angiogram(angiogram)
        attenuation = compute_attenuation(grid.resample_intensities(angiogram.pixels))
        width = measure_catheter(attenuation, grid.to_working(np.array([row, column])))
        pixel_mm = french * FRENCH_MM / (width.pixels * float(np.sqrt(grid.scale.prod())))
        source = f"{USER_CALIBRATION} on a {french:g} F catheter"
        _set_spacing(result.source, Spacing.from_user_calibration(pixel_mm, source))

    def calibrate(self, volumeNode: Node, line: Node, french: float) -> None:
        """Take a markups line for the width of a catheter. The next match is in millimetres."""
        volume = volumes.ensure_volume(volumeNode)
        rows, columns = markups.read_line_offset(volume, line)
        cine = SceneCase.get_or_create(volume).session.cine
        stretch = cine.read_first_intact_frame().pixel_aspect ** 0.5  # to pixels of equal area
        width = max(float(np.hypot(rows * stretch, columns / stretch)), 1e-6)
        _set_spacing(volume, Spacing.from_user_calibration(french * FRENCH_MM / width))

    def setPixelSize(self, volumeNode: Node, millimetres: float | None) -> None:
        """Calibrate by a known pixel size at the heart. None clears the calibration."""
        spacing = None if millimetres is None else Spacing.from_user_calibration(millimetres)
        _set_spacing(volumeNode, spacing)

    def export(
        self, result: Result, folder: str | Path, dicom_seg: bool = False, **options: Any
    ) -> list[Path]:
        """Write the command line's files, with new edits and those that `folder` holds applied."""
        return run_task(tasks.export_result(result, Path(folder), dicom_seg, options))

    def processFolder(
        self,
        folder: str | Path,
        out: str | Path,
        all_frames: bool = False,
        subjects: str | Path | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        return run_task(tasks.label_directory(folder, out, all_frames, subjects, options))

    def review(
        self,
        results: str | Path,
        *inputs: str | Path,
        reader: str | None = None,
        blind: bool = False,
        **options: Any,
    ) -> Review:
        """Return the worklist of a result directory. `inputs` are the paths that were labelled.

        A `blind` review starts from the automatic results, and is stored apart for its `reader`.
        """
        return Review(Path(results), [*map(Path, inputs)], options, reader, blind)

    def studies(self, results: str | Path) -> list[Study]:
        """Return the studies of a result directory."""
        ensure_packages()
        from ..storage.result_store import ResultStore

        return ResultStore(Path(results)).list_studies()

    def addToMyTemplates(self, result: Result, **options: Any) -> str:
        """Return the template's id. Adding the same frame again replaces it."""
        return run_task(tasks.add_template(result, options))

    def myTemplates(self) -> dict[str, str]:
        """Return a short description of each of the user's templates, by id."""
        return {
            template.id: templates.describe_template(template)
            for template in templates.read_templates()
        }

    def templateThumbnail(self, templateId: str) -> Image.Image:
        return templates.create_thumbnail(templates.get_template(templateId))

    def removeFromMyTemplates(self, templateId: str) -> None:
        templates.remove_template(templateId)
