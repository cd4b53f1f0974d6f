"""Finds the input of a case by its pixels, since no result holds a path."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import CoronaryMGMError
from ..reading.sources import Inventory, Source
from ..results.worklist import CaseSummary
from .cases import get_case_id, normalize_case_name
from .inputs import Input, get_requested_name, identify_input
from .migrations import overlay_matches_frame
from .result_store import ResultStore


class InputFinder:
    """Tries the files with the case's study, size and name first, and decodes no other twice."""

    def __init__(self, store: ResultStore, input_paths: Iterable[Path]) -> None:
        self._store, self._pixels = store.root, dict[Source, str]()
        self._candidates = [
            (
                source,
                (source.archive or source.path).stat().st_size,
                normalize_case_name(get_requested_name(source.path)),
            )
            for source in Inventory.from_paths(input_paths, skip=[store.root.path]).sources
            if not source.error
        ]

    def find(self, summary: CaseSummary) -> Input:
        """Return the input of `summary`. Its `case` has the stored name and study."""
        case, name = get_case_id(summary), normalize_case_name(summary.name)

        def rank(candidate: tuple[Source, int, str]) -> tuple[bool, ...]:
            source, size, stem = candidate
            return (
                not source.study.startswith(case.header_study),
                size != summary.key.input_bytes,
                stem not in name,
            )

        for source, _, _ in sorted(self._candidates, key=rank):
            if case.pixels and self._pixels.get(source, case.pixels) != case.pixels:
                continue
            with suppress(CoronaryMGMError, OSError):
                self._pixels[source] = ""
                opened = identify_input(source, self._store)
                self._pixels[source] = pixels = opened.case.pixels
                if pixels == case.pixels or (
                    not case.pixels and self._has_overlay(summary, opened)
                ):
                    header_study = case.header_study or opened.case.header_study
                    return replace(
                        opened, case=replace(case, pixels=pixels, header_study=header_study)
                    )
        raise CoronaryMGMError(f"none of the inputs holds the pixels of {summary.name}")

    def _has_overlay(self, summary: CaseSummary, opened: Input) -> bool:
        return overlay_matches_frame(
            summary.directory, summary.result, summary.key_frame, opened.cine
        )
