"""Operations that need the pipeline, as generators that yield a job and receive its reply.

The console runs the jobs in its own process, and the panel sends them to the worker process.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..angiogram import View
from ..case.edits import AddFrame, Edit, SetKeyFrame, SetMask, SetView
from ..case.session import CaseSession
from ..errors import CoronaryMGMError, NoTreeError
from ..imaging.cine import Cine
from ..reading.inputs import open_cine
from ..reading.mask_pictures import check_vessel_mask
from ..resources import get_user_library_path
from ..results.edits import get_drawing_labels
from ..results.lesions import Point
from ..worker.protocol import BatchJob, Job, TemplateJob
from . import display, volumes
from .case import METADATA, SceneCase
from .migrations import enable_migrations
from .nodes import Node
from .packages import FOR_FILES, ensure_packages
from .result import Result
from .result_nodes import SNAPSHOT, FrameNodes
from .segmentations import read_mask
from .templates import create_options, override_options
from .volumes import Plane

if TYPE_CHECKING:
    from ..storage.case_store import CaseStore

T = TypeVar("T")
Task = Generator[Job, Any, T]
Arguments = Mapping[str, Any]  # the keyword arguments of `override_options`


def run_task(task: Task[T]) -> T:
    """Run `task` and its jobs in this process. Blocks."""
    reply = None
    try:
        while True:
            job = task.send(reply)
            from ..worker.jobs import run_job  # needs the packages that the task has installed

            reply = run_job(job)
    except StopIteration as stop:
        outcome: T = stop.value
        return outcome
    finally:
        task.close()


def _override_labeller(session: CaseSession, arguments: Arguments) -> None:
    labeller = override_options(session.options.labeller, **arguments)
    if labeller != session.options.labeller:
        session.set_options(replace(session.options, labeller=labeller))


def _refresh_display(case: SceneCase) -> None:
    """Style the redrawn results, and hide those that belong to other frames or volumes."""
    for view in case.views:
        if view.exists:
            display.apply_style(Result(view))
    display.update_visibility(display.get_background_volume() or case.views[-1].volume)


def update_result(case: SceneCase, arguments: Arguments, force: bool = False) -> Task[None]:
    """Compute the case's result if it is outdated, and again if it is edited meanwhile."""
    while True:
        with case.modify() as session:
            _override_labeller(session, arguments)
        if not (force or session.is_outdated):
            break
        ensure_packages()
        result = yield session.create_job()
        with case.modify() as session:
            if session.set_result(result):
                break
    _refresh_display(case)


def apply_edit(case: SceneCase, edit: Edit, arguments: Arguments) -> Task[Point | None]:
    """Apply `edit` and update the result. Return the key of the edit's lesion annotation."""
    ensure_packages()
    key = case.apply_edit(edit)
    yield from update_result(case, arguments)
    return key


def step_history(case: SceneCase, redo: bool, arguments: Arguments) -> Task[None]:
    """Undo or redo one step, and update the result."""
    with case.modify() as session:
        (session.redo if redo else session.undo)()
    yield from update_result(case, arguments)


@dataclass(frozen=True)
class _Selection:
    """The input of one Apply. A `frame` of None is the key frame, or all with `all_frames`.

    What is not given returns to its default, unless `keeps_options` or the case is under review.
    """

    frame: int | None
    all_frames: bool
    masks: Mapping[int, np.ndarray]
    view: View | None
    arguments: Arguments
    keeps_options: bool = False

    def apply(self, case: SceneCase, session: CaseSession) -> None:
        """Set the options and corrections of `session`, which is that of `case` or a copy."""
        options, is_reset = session.options, not (self.keeps_options or case.is_from_review)
        if is_reset:
            options = replace(options, labeller=create_options())
        options = replace(options, labeller=override_options(options.labeller, **self.arguments))
        if self.all_frames:
            masks = self.masks if self.masks or is_reset else options.masks
            options = replace(options, all_frames=True, masks=masks)
        elif is_reset and (self.frame is None or not session.result):
            options = replace(options, frame=self.frame if session.cine.count > 1 else None)
        session.set_options(options)

        edits: list[Edit] = []
        if self.frame is not None and session.cine.count > 1:
            drawn_frames = (view.frame for view in case.views if isinstance(view, FrameNodes))
            edits += map(AddFrame, (*drawn_frames, self.frame))
        if not self.all_frames:
            frame = session.request.key_frame if self.frame is None else self.frame
            if frame is not None and (
                self.masks or (is_reset and frame in session.corrections.frames)
            ):
                edits.append(SetMask(frame, self.masks.get(frame)))
        header = METADATA.read(case.node).frames[self.frame or 0]
        if self.view or (is_reset and header and header.view):
            edits.append(SetView(self.view))
        session.apply_edit(*edits)

    def create_draft(self, case: SceneCase) -> CaseSession:
        """Return a copy of the case's session with this selection."""
        case.sync_corrections_from_scene()
        self.apply(case, draft := CaseSession(case.session.cine, case.session.state))
        return draft


def _label_selection(volume: Node, selection: _Selection) -> Task[Result]:
    """The case changes only once the selection has a result, so a failure leaves no trace."""
    ensure_packages()
    enable_migrations()
    case = SceneCase.get_or_create(volume)
    try:
        while True:
            result = yield selection.create_draft(case).create_job()
            case.check_pixels()
            if selection.create_draft(case).request.id == result.request_id:
                break
        frame = result.key_frame if selection.frame is None else selection.frame
        if frame not in result.labellings:
            raise NoTreeError(f"no coronary tree found in frame {frame}")
        with case.modify() as session:
            selection.apply(case, session)
            session.set_result(result)
            displayed = display.find_result(volume, frame) if selection.keeps_options else None
            view_frame = None if selection.all_frames else frame
            view = displayed.nodes if displayed else case.ensure_view(volume, view_frame)
    finally:
        case.remove_if_empty()
    _refresh_display(case)
    is_on_labelled_frame = selection.all_frames and view.frame in result.labellings
    display.select_frame(view.volume, view.frame if is_on_labelled_frame else frame)
    display.update_visibility(view.volume)
    return Result(view)


def _read_masks(mask: Node, volume: Node, frames: range) -> dict[int, np.ndarray]:
    """Return the masks of those `frames` on which the segmentation `mask` is not empty."""
    matrix = volumes.get_ijk_to_ras(volume)
    planes = {frame: replace(Plane.from_volume(volume, frame), matrix=matrix) for frame in frames}
    masks = {frame: read_mask(mask, plane, volume) for frame, plane in planes.items()}
    if not (masks := {frame: pixels for frame, pixels in masks.items() if pixels.any()}):
        where = f" on frame {frames[0]}" if len(frames) == 1 else ""
        raise CoronaryMGMError(f"the vessel mask is empty{where}")
    for pixels in masks.values():
        check_vessel_mask(pixels, "the chosen segmentation")
    return masks


def label_frame(
    node: Node, frame: int | None, arguments: Arguments, mask: Node = None, view: View | None = None
) -> Task[Result]:
    """Label `frame`. None stands for the key frame or, with a `mask`, the frame of that mask."""
    volume = volumes.ensure_volume(node)
    volumes.check_volume(volume)
    frames = range(volumes.get_frame_count(volume))
    if frame is not None and frame not in frames:
        raise CoronaryMGMError(f"there is no frame {frame}: frames run from 0 to {frames[-1]}")
    if frame is None and (len(frames) == 1 or (mask and volumes.get_browser(volume))):
        frame = display.get_displayed_frame(volume) or 0
    masks = {}
    if mask:
        masks = _read_masks(mask, volume, frames if frame is None else range(frame, frame + 1))
        frame = max(masks, key=lambda index: masks[index].sum())
    return (yield from _label_selection(volume, _Selection(frame, False, masks, view, arguments)))


def add_frame(volume: Node, frame: int, arguments: Arguments) -> Task[Result]:
    """Label one more `frame` of a labelled volume, with the same options and key frame."""
    return _label_selection(
        volume, _Selection(frame, False, {}, None, arguments, keeps_options=True)
    )


def label_all_frames(
    node: Node, arguments: Arguments, mask: Node = None, view: View | None = None
) -> Task[Result]:
    volume = volumes.get_source_volume(volumes.ensure_volume(node))
    volumes.check_volume(volume)
    if (frame_count := volumes.get_frame_count(volume)) == 1:
        raise CoronaryMGMError("this angiogram has only one frame")
    if mask and volumes.get_browser(volume):
        raise CoronaryMGMError("a mask fits one frame of a sequence; choose that frame, or no mask")
    masks = _read_masks(mask, volume, range(frame_count)) if mask else {}
    return (yield from _label_selection(volume, _Selection(None, True, masks, view, arguments)))


def save_case(case: SceneCase, store: CaseStore, arguments: Arguments) -> Task[list[Path]]:
    """Store the corrections at once, merged with those of others, and then an updated result."""
    while True:
        with case.modify() as session:
            session.save_corrections(store)
            if not session.is_outdated:
                return session.save(store)
        yield from update_result(case, arguments)


def _open_matching_file(case: SceneCase, frame: int) -> Cine | None:
    """Return the cine of the volume's file, if it still matches the volume.

    Decoders differ in offset, scale and rounding, so the frames are compared by correlation.
    """
    with suppress(CoronaryMGMError):
        if path := volumes.find_source_file(case.volume):
            file_cine, cine = open_cine(path), case.session.cine
            expected, actual = file_cine.read_frame(frame).pixels, cine.read_frame(frame).pixels
            if file_cine.count == cine.count and expected.shape == actual.shape:
                is_match = np.corrcoef(expected.ravel(), actual.ravel())[0, 1] > 0.99
                return file_cine if is_match else None
    return None


def _register_case(result: Result, output_directory: Path, dicom_seg: bool) -> CaseStore:
    """A case keeps the name that the directory has for its pixels, or gets the volume's."""
    case, dicom_file = result.case, volumes.find_dicom_file(result.source)
    if dicom_seg and not dicom_file:
        raise CoronaryMGMError("DICOM SEG needs the DICOM file that this angiogram was loaded from")
    ensure_packages(FOR_FILES if dicom_file else None)
    from ..storage.case_store import CaseStore
    from ..storage.cases import CaseId
    from ..storage.result_store import ResultStore

    file_cine = _open_matching_file(case, result.frames[0])
    if dicom_seg and not file_cine:
        raise CoronaryMGMError("the angiogram no longer matches its DICOM file; load it again")
    cine, store = file_cine or case.session.cine, ResultStore(output_directory)
    store.open()
    title = re.sub(r"[^\w\-. ]+", "_", volumes.get_attribute_node(result.source).GetName())
    case_id = CaseId(title.strip(". ")[:100] or "angiogram", cine.compute_fingerprint(), cine.study)
    case_id = store.register_case(case_id, cine)
    dicom_files = [dicom_file] if dicom_file and file_cine else []
    return CaseStore(store, case_id, dicom_files=dicom_files, dicom_seg=dicom_seg)


def export_result(
    result: Result, output_directory: Path, dicom_seg: bool, arguments: Arguments
) -> Task[list[Path]]:
    """Write the result's case and the directory's tables. A single frame becomes the key frame.

    The case keeps the calibration and the frames that the directory has labelled it with.
    """
    result.case.check_pixels()
    store = _register_case(result, output_directory, dicom_seg)
    with result.case.modify() as session:
        if store.id not in session.state.baselines:
            options, stored = session.options, store.read_result(store.read_corrections())[0]
            session.set_options(
                replace(
                    options,
                    spacing=stored.spacing or options.spacing,
                    catheter_french=stored.catheter_french or options.catheter_french,
                    all_frames=stored.all_frames or options.all_frames,
                )
            )
        session.merge_from(store)
        if not result.is_run and session.cine.count > 1:
            session.apply_edit(SetKeyFrame(result.frame))
    paths = yield from save_case(result.case, store, arguments)
    return paths + store.store.update_tables()


def add_template(result: Result, arguments: Arguments) -> Task[str]:
    """Add the frame, as it is drawn, to the user's library. Return the template's id."""
    ensure_packages()
    labelling = result.require_labelling()
    with result.case.modify() as session:
        angiogram = replace(session.cine.read_frame(result.frame), view=labelling.view)
        labels = get_drawing_labels(SNAPSHOT.read(result.anchor).drawings[result.frame])
    options = override_options(session.options.labeller, **arguments)
    return str((yield TemplateJob(options, angiogram, labels, str(get_user_library_path()))))


def label_directory(
    input_directory: str | Path,
    output_directory: str | Path,
    all_frames: bool,
    subjects: str | Path | None,
    arguments: Arguments,
) -> Task[dict[str, Any]]:
    """Return `labelled`, `superseded`, `passed_over`, `without_subject`, and `failures` by file."""
    ensure_packages(FOR_FILES)
    options, subjects_path = create_options(**arguments), Path(subjects) if subjects else None
    job = BatchJob(options, str(input_directory), str(output_directory), all_frames, subjects_path)
    return dict((yield job))


def label_cine(node: Node, mask: Node = None, view: View | None = None, **options: Any) -> Result:
    """Label every filled frame of a cine, with the options of `label_volume`. Blocks."""
    return run_task(label_all_frames(node, options, mask, view))


def label_volume(
    volume_node: Node,
    mask: Node = None,
    frame: int | None = None,
    view: View | None = None,
    **options: Any,
) -> Result:
    """Label a volume or a sequence, add the result nodes to the scene, and return them. Blocks.

    `mask` is a segmentation node to take as the vessels. `frame` counts from 0; the default is the
    key frame or, for a sequence's proxy volume, the displayed frame. `options` are `extent`, `m`,
    `device`, `model`, `templates` and `my_templates`. A second call on the same frame updates
    the same nodes, and keeps the user's corrections.
    """
    is_proxy = volumes.find_volume(volume_node) is volume_node and volumes.get_browser(volume_node)
    if frame is None and is_proxy:
        frame = display.get_displayed_frame(volume_node)
    return run_task(label_frame(volume_node, frame, options, mask, view))
