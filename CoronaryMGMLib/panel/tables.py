"""Filling and selecting in table widgets, without emitting their signals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import qt

from ..anatomy import Colour


@contextmanager
def block_signals(widget: Any) -> Iterator[None]:
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)


def fill_table(table: Any, rows: Sequence[Sequence[str]], colours: Sequence[Colour] = ()) -> None:
    """Replace the table's rows, and start each with a swatch of its entry in `colours`."""
    with block_signals(table):
        table.clearSelection()
        table.rowCount = len(rows)
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                table.setItem(row, column, qt.QTableWidgetItem(text))
        for row, colour in enumerate(colours):
            table.item(row, 0).setData(qt.Qt.DecorationRole, qt.QColor(*colour))
        table.resizeColumnsToContents()


def get_selected_row(table: Any) -> int | None:
    items = table.selectedItems()
    return int(items[0].row()) if items else None


def select_row(table: Any, row: int | None) -> None:
    with block_signals(table):
        if row is None:
            table.clearSelection()
        else:
            table.selectRow(row)
