"""Migrates scenes of format versions 1 and 2 once, when they are loaded.

In version 1, each result held the corrections that it was computed with. In version 2, a case
node held the corrections, each result its labellings, and the volume the calibration.
"""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import slicer

from ..angiogram import Spacing
from ..case.session import Baseline, SessionState
from ..results.case_result import CaseOptions, CaseResult
from ..results.corrections import CaseCorrections, Corrections
from ..results.edits import create_drawing
from ..results.labelling import Labelling
from ..results.migrations import compute_version_1_id
from ..results.serialization import decode_corrections, decode_result
from . import segmentations, volumes
from .case import CASE_ATTRIBUTE, METADATA, SceneCase
from .nodes import Node, find_nodes, get_cache
from .result_nodes import CINE_ATTRIBUTE, RESULT_ATTRIBUTE, SNAPSHOT, Snapshot
from .templates import create_options
from .volumes import CineMetadata, Plane

_VERSION_1_CINE_ATTRIBUTE = "CoronaryMGM.Cine"
_CALIBRATION_ATTRIBUTE = "CoronaryMGM.PixelMillimetres"
_OBSERVER_PRIORITY = -5  # after the modules' logics, before the panel


@dataclass(frozen=True)
class _OldResult:
    """`is_current` is False if a stored correction had not been applied."""

    anchor: Node
    labellings: dict[int, Labelling]
    snapshot: Snapshot
    is_current: bool


def enable_migrations() -> None:
    """On the first call, migrate the scene, and register to do so after each later import."""
    scene = slicer.mrmlScene
    if "migration_observer" not in (cache := get_cache(scene)):
        observer = scene.AddObserver(scene.EndImportEvent, _migrate_scene, _OBSERVER_PRIORITY)
        cache["migration_observer"] = observer
        _migrate_scene()


def _migrate_scene(*event: Any) -> None:
    for node in find_nodes("ScriptedModule", CASE_ATTRIBUTE):
        if node.GetParameter("Corrections") and volumes.find_volume(SceneCase(node).volume):
            _migrate_version_2_case(SceneCase(node))
    _migrate_version_1_results()
    for node in find_nodes("Storable", _CALIBRATION_ATTRIBUTE):
        if (volume := volumes.find_volume(node)) and (spacing := _read_calibration(volume)):
            case = SceneCase.get_or_create(volume)
            if not case.session.result:  # the volume was calibrated, but not labelled
                case.set_state(SessionState(CaseCorrections(spacing=spacing)))
        node.SetAttribute(_CALIBRATION_ATTRIBUTE, None)


def _read_calibration(volume: Node) -> Spacing | None:
    """The attribute holds the pixel size, the image size that it is valid for, and its source."""
    text = volumes.get_attribute_node(volume).GetAttribute(_CALIBRATION_ATTRIBUTE) or " "
    pixel_mm, image_size, *source = text.split(" ", 2)
    if image_size != "{}x{}".format(*volume.GetImageData().GetDimensions()):
        return None
    return Spacing.from_user_calibration(float(pixel_mm), *source)


def _decode_planes(text: str, report: dict[str, Any]) -> np.ndarray:
    content = bytearray(zlib.decompress(base64.b64decode(text)))
    return np.frombuffer(content, np.uint8).reshape(-1, report["rows"], report["columns"])


def _migrate_version_2_case(case: SceneCase) -> None:
    node, spacing = case.node, _read_calibration(case.volume)
    data = json.loads(node.GetParameter("Corrections")) | {"spacing": spacing and asdict(spacing)}
    baselines = {
        name.removeprefix("Folder"): Baseline(
            decode_corrections(json.loads(node.GetParameter(name)))
        )
        for name in node.GetParameterNames()
        if name.startswith("Folder") and not name.endswith("Stamp")
    }
    results = [
        _read_version_2_result(anchor, data)
        for anchor in find_nodes("ScriptedModule", RESULT_ATTRIBUTE)
        if anchor.GetNodeReference("Case") is node
    ]
    node.UnsetAllParameters()
    _write_case(case, SessionState(decode_corrections(data), baselines=baselines), results)


def _read_version_2_result(anchor: Node, corrections_data: dict[str, Any]) -> _OldResult:
    record = json.loads(anchor.GetParameter("Record"))
    labellings = {
        item["report"]["frame"]: decode_result(item["report"]).to_labelling(
            _decode_planes(item["labels"], item["report"])[0]
        )
        for item in record["labellings"]
    }
    snapshot = Snapshot(
        decode_corrections(json.loads(anchor.GetParameter("Drawings"))).frames,
        {int(frame): np.array(matrix) for frame, matrix in record["matrices"].items()},
    )
    relevant_frames = {
        frame: data
        for frame, data in corrections_data["frames"].items()
        if anchor.GetAttribute(CINE_ATTRIBUTE) or frame == anchor.GetAttribute(RESULT_ATTRIBUTE)
    }
    corrections_id = compute_version_1_id(corrections_data | {"frames": relevant_frames})
    return _OldResult(anchor, labellings, snapshot, corrections_id == record["corrections_id"])


def _migrate_version_1_results() -> None:
    """Whole cines come first, because a single frame's corrections had precedence over theirs."""
    cases: dict[Node, tuple[CaseCorrections, list[_OldResult]]] = {}
    for attribute in (_VERSION_1_CINE_ATTRIBUTE, RESULT_ATTRIBUTE):
        for anchor in find_nodes("ScriptedModule", attribute):
            volume = volumes.find_volume(anchor.GetNodeReference("Volume"))
            if volume and anchor.GetParameterNames() and not anchor.GetNodeReference("Case"):
                case = SceneCase.get_or_create(volume, _get_version_1_fingerprint(anchor, volume))
                result, applied = _read_version_1_result(anchor, volume)
                corrections, results = cases.get(case.node, (CaseCorrections(), []))
                cases[case.node] = applied.merge_onto(corrections), [*results, result]
    for node, (corrections, results) in cases.items():
        spacing = _read_calibration(SceneCase(node).volume)
        if len(results) > 1 or spacing != corrections.spacing:
            results = [replace(result, is_current=False) for result in results]
        _write_case(SceneCase(node), SessionState(replace(corrections, spacing=spacing)), results)


def _get_version_1_fingerprint(anchor: Node, volume: Node) -> str | None:
    """Return a fingerprint that no volume has if the labelled frame has changed, else None."""
    if not (attribute := anchor.GetAttribute(RESULT_ATTRIBUTE)):
        return None
    frame, stored_hash = attribute.split()
    pixels = volumes.read_frame(volume, min(int(frame), volumes.get_frame_count(volume) - 1)).pixels
    actual_hash = sha256(repr(pixels.shape).encode() + pixels.astype(np.float32).tobytes())
    return None if actual_hash.hexdigest()[:16] == stored_hash else str(stored_hash)


def _read_version_1_result(anchor: Node, volume: Node) -> tuple[_OldResult, CaseCorrections]:
    """Also set the anchor's attributes, which version 2 introduced."""
    is_cine = bool(anchor.GetAttribute(_VERSION_1_CINE_ATTRIBUTE))
    labellings, matrices, frames, drawings = {}, {}, {}, {}
    for data in map(json.loads, map(anchor.GetParameter, anchor.GetParameterNames())):
        labels, pins, mask_edits = _decode_planes(data["planes"], data["report"])
        frame = data["report"]["frame"]
        labellings[frame] = decode_result(data["report"]).to_labelling(labels)
        ostium = data["ostium"] and tuple(data["ostium"])
        if not (corrections := Corrections(pins, mask_edits.view(np.int8), ostium)).is_empty:
            frames[frame] = corrections
        drawings[frame] = create_drawing(labels)
        if not is_cine:
            matrices[frame] = np.array(data["matrix"])
            plane = replace(Plane.from_volume(volume, frame), matrix=matrices[frame])
            drawings[frame] = replace(
                drawings[frame],
                pins=labels * ~_read_confirmed_region(anchor, plane),
                ostium=tuple(labellings[frame].ostium),
            )
    first = labellings[min(labellings)]
    spacing = first.spacing if first.spacing and first.spacing.is_user_calibration else None
    view = None if volumes.read_view(volume, first.frame) in (None, first.view) else first.view
    anchor.SetAttribute(_VERSION_1_CINE_ATTRIBUTE, None)
    anchor.SetAttribute(CINE_ATTRIBUTE, "1" if is_cine else None)
    result = _OldResult(anchor, labellings, Snapshot(drawings, matrices), is_current=True)
    return result, CaseCorrections(frames, spacing=spacing, view=view)


def _read_confirmed_region(anchor: Node, plane: Plane) -> np.ndarray:
    """A name that was confirmed but not yet applied is unpinned in the snapshot, so it is read."""
    region, node = np.zeros(plane.shape, bool), anchor.GetNodeReference("Segmentation")
    for segment in segmentations.read_segments(node, plane) if node else ():
        if segmentations.CONFIRMED_TAG in segment.tags:
            region |= segment.region
    return region


def _recover_metadata(
    volume: Node, corrections: CaseCorrections, labellings: dict[int, Labelling]
) -> CineMetadata:
    """Fill what the header no longer gives from the nearest labelled frame."""
    metadata = volumes.read_metadata(volume)
    frames = list(metadata.frames)
    for frame, header in enumerate(frames):
        if header and labellings:
            nearest = labellings[min(labellings, key=lambda index: abs(index - frame))]
            view = None if corrections.view else nearest.view
            is_calibrated = nearest.spacing and nearest.spacing.is_user_calibration
            spacing = None if is_calibrated else nearest.spacing
            frames[frame] = replace(
                header, view=header.view or view, spacing=header.spacing or spacing
            )
    return replace(metadata, frames=tuple(frames))


def _write_case(case: SceneCase, state: SessionState, results: list[_OldResult]) -> None:
    """Store `results` as one `CaseResult`. A single frame's labelling replaces the cine's."""
    cine_results = [result for result in results if result.anchor.GetAttribute(CINE_ATTRIBUTE)]
    frame_results = [result for result in results if not result.anchor.GetAttribute(CINE_ATTRIBUTE)]
    labellings: dict[int, Labelling] = {}
    for result in (*cine_results, *frame_results):
        labellings |= result.labellings
        result.anchor.UnsetAllParameters()
        result.anchor.SetAttribute(RESULT_ATTRIBUTE, str(min(result.labellings)))
        result.anchor.SetNodeReferenceID("Case", case.node.GetID())
        SNAPSHOT.write(result.anchor, result.snapshot)
    METADATA.write(case.node, _recover_metadata(case.volume, state.corrections, labellings))
    if labellings:
        frames = [min(result.labellings) for result in frame_results]
        candidates = state.corrections.key_frame, *frames, sorted(labellings)[len(labellings) // 2]
        key_frame = next(frame for frame in candidates if frame in labellings)
        provenance, corrections = labellings[key_frame].provenance, state.corrections
        options = CaseOptions(
            create_options(extent=provenance.extent, m=provenance.m),
            frame=key_frame,
            all_frames=bool(cine_results),
        )
        if volumes.get_frame_count(case.volume) > 1:
            empty = Corrections.create_empty(labellings[key_frame].labels.shape)
            corrections = replace(
                corrections, frames={**dict.fromkeys(frames, empty), **corrections.frames}
            )
        state = replace(state, corrections=corrections, options=options)
        request_id = state.request.id if all(result.is_current for result in results) else ""
        state = replace(
            state, result=CaseResult(dict(sorted(labellings.items())), key_frame, request_id)
        )
    case.set_state(state)
