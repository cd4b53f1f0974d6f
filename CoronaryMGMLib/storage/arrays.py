"""The versioned, checksummed safetensors container of models, libraries and checkpoints."""

from __future__ import annotations

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import CoronaryMGMError, check_version, format_error
from .atomic import write_bytes_atomically


def compute_digest(
    arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any] | None = None
) -> str:
    """Return a short hash of the arrays' names, shapes and contents, and of the metadata."""
    state = sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(arrays):
        state.update(f"{name}{arrays[name].shape}".encode())
        state.update(arrays[name].tobytes())
    return state.hexdigest()[:16]


def write_arrays(
    path: Path,
    kind: str,
    version: int,
    arrays: Mapping[str, np.ndarray],
    metadata: Mapping[str, Any],
) -> None:
    """Store arrays and JSON metadata as one checksummed safetensors file."""
    header = {
        "kind": kind,
        "format_version": version,
        "digest": compute_digest(arrays, metadata),
        "facts": metadata,
    }
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_bytes_atomically(path, save(contiguous, {"CoronaryMGM": json.dumps(header)}))


def read_arrays(
    path: Path, kind: str, version: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read what `write_arrays` stored, refusing damaged files and later formats."""
    if not path.is_file():
        raise CoronaryMGMError(f"{path}: no such {kind} file")
    try:
        with safe_open(path, "numpy") as stored:
            header = json.loads((stored.metadata() or {})["CoronaryMGM"])
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        stored_kind, stored_version = header["kind"], int(header["format_version"])
        metadata, checksum = header["facts"], header["digest"]
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise CoronaryMGMError(
            f"{path}: damaged, or not a {kind} ({format_error(error)})"
        ) from error
    if stored_kind != kind:
        raise CoronaryMGMError(f"{path}: this is a {stored_kind}, not a {kind}")
    check_version(stored_version, version, f"{path}: this {kind} is")
    if checksum != compute_digest(arrays, metadata):
        raise CoronaryMGMError(f"{path}: the {kind} is damaged (its checksum does not match)")
    return arrays, metadata
