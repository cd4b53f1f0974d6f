"""The versioned JSON formats of results and corrections. Older versions are migrated on load."""

from __future__ import annotations

from typing import Any

from ..anatomy import BY_LABEL
from ..errors import check_version
from .codec import decode, encode
from .corrections import CaseCorrections
from .document import ResultDocument
from .labelling import find_bifurcations
from .migrations import migrate_corrections, migrate_result

RESULT_VERSION = 2
CORRECTIONS_VERSION = 2
_LESION_LISTS = ("lesions", "rejected_lesions")


def encode_result(document: ResultDocument) -> dict[str, Any]:
    """The summary's keys are at the top level, and each lesion is merged with its table row."""
    data = encode(document)
    summary, nodes = data.pop("summary"), data.pop("nodes")
    del summary["lesion_geometries"], summary["has_qca_sheets"]
    for key in _LESION_LISTS:
        data[key] = [lesion | row for lesion, row in zip(data[key], summary[key], strict=True)]
    graph = {
        "ostium": document.nodes[0].points[0].round(2).tolist(),
        "forks": find_bifurcations(document.nodes).round(2).tolist(),
        "nodes": [
            {"artery": BY_LABEL[node.label].artery} | encoded
            for node, encoded in zip(document.nodes, nodes, strict=True)
        ],
    }
    return {"format_version": RESULT_VERSION, **summary, "graph": graph, **data}


def decode_result(data: dict[str, Any], subject: str = "this result is") -> ResultDocument:
    """`subject` starts the error message for a result from a later release."""
    check_version(data["format_version"], RESULT_VERSION, subject)
    if data["format_version"] == 1:
        data = migrate_result(data)
    document: ResultDocument = decode(
        ResultDocument, data | {"summary": data, "nodes": data["graph"]["nodes"]}
    )
    return document


def encode_corrections(corrections: CaseCorrections) -> dict[str, Any]:
    return {"format_version": CORRECTIONS_VERSION, "id": corrections.id, **encode(corrections)}


def decode_corrections(data: dict[str, Any]) -> CaseCorrections:
    check_version(data["format_version"], CORRECTIONS_VERSION, "these corrections are")
    if data["format_version"] == 1:
        data = migrate_corrections(data)
    corrections: CaseCorrections = decode(CaseCorrections, data)
    return corrections
