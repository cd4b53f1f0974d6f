"""Maps notes to table rows. A note is anchored at a point, so that it survives a renaming."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .corrections import NoteAnchor
from .labelling import Labelling

Notes = Mapping[NoteAnchor, str]
_MAX_DISTANCE = 12  # pixels from a note to its vessel or lesion


def get_row_point(labelling: Labelling, table: str, row: int) -> tuple[int, int]:
    """Return a lesion's narrowest point, or a pixel in the middle of a segment."""
    if table == "lesions":
        return round(labelling.lesions[row].row), round(labelling.lesions[row].column)
    summary = labelling.segments[row]
    pixels = np.argwhere(labelling.labels == summary.segment.label)
    point_row, point_column = pixels[np.hypot(*(pixels - summary.middle).T).argmin()].tolist()
    return point_row, point_column


def find_row(labelling: Labelling, anchor: NoteAnchor) -> int | None:
    """Return the index of the row at `anchor`, or None if no segment or lesion is near it."""
    if anchor.table == "lesions":
        points = np.reshape([(lesion.row, lesion.column) for lesion in labelling.lesions], (-1, 2))
        rows = np.arange(len(points))
    else:
        points = np.argwhere(labelling.labels)
        labels = [summary.segment.label for summary in labelling.segments]
        rows = np.searchsorted(labels, labelling.labels[labelling.labels > 0])
    distances = np.hypot(*(points - anchor.point).T)
    return int(rows[distances.argmin()]) if distances.min(initial=np.inf) < _MAX_DISTANCE else None


def get_note_cells(labelling: Labelling, table: str, notes: Notes) -> list[dict[str, str]]:
    """Return each row's notes by heading. Notes in the same cell are joined."""
    rows: list[dict[str, str]] = [{} for _ in getattr(labelling, table)]
    for anchor, text in notes.items():
        if anchor.table == table and (row := find_row(labelling, anchor)) is not None:
            previous_text = rows[row].get(anchor.heading)
            rows[row][anchor.heading] = f"{previous_text}; {text}" if previous_text else text
    return rows


def set_note_cell(
    notes: Notes, labelling: Labelling, table: str, row: int, heading: str, text: str
) -> Notes:
    """Return `notes` with the contents of one cell replaced by `text`."""
    others = {
        anchor: note
        for anchor, note in notes.items()
        if (anchor.table, anchor.heading) != (table, heading) or find_row(labelling, anchor) != row
    }
    anchor = NoteAnchor(table, heading, get_row_point(labelling, table, row))
    return others | {anchor: text} if text else others
