"""Migrations of results and corrections from format version 1 to version 2, as JSON data."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ..anatomy import BY_SYNTAX, OTHER
from ..angiogram import Spacing
from ..options import Options
from .case_result import CaseOptions
from .codec import compute_json_hash, decode, encode
from .corrections import Corrections
from .document import FrameSummary, ResultDocument

Json = dict[str, Any]
_NO_CORRECTIONS: Json = {"format_version": 1, "spacing": None, "view": None, "frames": {}}


def migrate_result(data: Json) -> Json:
    """Migrate a result of release 0.1.0, 0.2.0 or 0.3.0."""
    data = data | {"rejected_lesions": [], "options": encode(_infer_options(data))}
    if "edited" not in data:  # before 0.3.0
        data = _complete_rows(data)
    study = data.get("study")
    return data | {
        "format_version": 2,
        "study": study and f"s{study}",
        "automatic": "job" in data  # only the command line wrote `job`
        and not data["edited"]
        and data.get("corrections") in (None, compute_version_1_id(_NO_CORRECTIONS)),
    }


def _infer_options(data: Json) -> CaseOptions:
    """Version 1 stored no options, but its results show them."""
    spacing = decode(Spacing | None, data["spacing"])
    catheter = re.fullmatch(r"automatic, on a (\S+) F catheter", spacing.source if spacing else "")
    has_run_file = ".run.seg.nrrd" in data.get("files", ())
    return CaseOptions(
        Options(data["extent"], data["m"]),
        frame=data["frame"],
        all_frames=has_run_file or ("pixels" not in data and len(data.get("frames", ())) > 1),
        spacing=spacing if spacing and spacing.is_user_calibration and "job" in data else None,
        catheter_french=float(catheter[1]) if catheter else None,
        mask_hash=data.get("mask"),
    )


def _complete_rows(data: Json) -> Json:
    """Number the lesions and add the later columns. Lengths become those of the main course."""
    lesions = [lesion | {"lesion": number} for number, lesion in enumerate(data["lesions"], 1)]
    summary = {key: value for key, value in data.items() if key not in ("segments", "lesions")}
    parts = {"summary": summary, "nodes": data["graph"]["nodes"], "lesions": lesions}
    labels = np.array([[_get_label(segment["syntax"]) for segment in data["segments"]]])
    labelling = decode(ResultDocument, data | parts).to_labelling(labels)
    computed = encode(FrameSummary.from_labelling(labelling))
    rows = {row["name"]: row for row in computed["segments"]}
    return data | {
        "edited": any(segment["set_by_user"] for segment in data["segments"]),
        "segments": [
            rows[segment["name"]] | {k: v for k, v in segment.items() if not k.startswith("length")}
            for segment in data["segments"]
        ],
        "lesions": [row | lesion for row, lesion in zip(computed["lesions"], lesions, strict=True)],
    }


def _get_label(syntax: str | None) -> int:
    return BY_SYNTAX.get(syntax or "", OTHER).label


def migrate_corrections(data: Json) -> Json:
    frames = {frame: _migrate_frame(value) for frame, value in data["frames"].items()}
    return data | {"format_version": 2, "frames": frames}


def _migrate_frame(data: Json) -> Json:
    def migrate_plane(text: str | None, dtype: type) -> Json | None:
        return (
            {"dtype": np.dtype(dtype).str, "shape": data["shape"], "data": text} if text else None
        )

    return {
        "pins": migrate_plane(data["pins"], np.uint8),
        "mask_edits": migrate_plane(data["mask_edits"], np.int8),
        "ostium": data["ostium"],
        "mask": migrate_plane(data["mask"], bool),
        "names": {_get_label(syntax): name for syntax, name in data["names"].items()},
        "colours": {_get_label(syntax): colour for syntax, colour in data["colours"].items()},
        "own_segments": {
            name: segment | {"mask": migrate_plane(segment["mask"], bool)}
            for name, segment in data["own_segments"].items()
        },
        "notes": [[note, note["text"]] for note in data["notes"]],
        "readings": [[reading["place"], reading] for reading in data["readings"]],
    }


def compute_version_1_id(data: Json) -> str:
    """Return the hash by which a version 1 result refers to the version 1 corrections `data`."""
    frames = {
        frame: value
        for frame, value in data["frames"].items()
        if not decode(Corrections, _migrate_frame(value)).is_empty
    }
    return compute_json_hash(data | {"frames": frames, "key_frame": None})
