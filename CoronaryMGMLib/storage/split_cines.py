"""Migration of a cine with one file for each frame that an earlier release split into cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ..imaging.cine import Cine
from ..reading.sources import Source
from ..results.corrections import CaseCorrections
from .case_store import CaseStore
from .cases import CaseId, CaseResolver, normalize_case_name
from .inputs import get_requested_name
from .result_store import AUTOMATIC, ResultStore
from .review_status import read_review_status


def _select_frame(cine: Cine, index: int) -> Cine:
    return Cine(1, lambda _: cine.read(index))


def _find_fragments(
    resolver: CaseResolver, source: Source, cine: Cine
) -> Iterator[tuple[int, CaseId]]:
    """Yield the first frame and the case of each stored part of `cine`.

    A part starts where the previous one ends, or at the file that it is named after.
    """
    next_start = 0
    for start, path in enumerate(source.files):
        name = get_requested_name(path)
        if case := resolver.find_unhashed(name, partial(_select_frame, cine, start)):
            yield start, case
        elif start == next_start or (
            start > next_start and normalize_case_name(name) in resolver.stored
        ):
            for stop, pixels in enumerate(cine.generate_fingerprints(start), start + 1):
                if stop - start < cine.count and (cases := resolver.list_with_pixels(pixels)):
                    yield from ((start, case) for case in cases)
                    next_start = stop
                    break


def merge_fragments(
    store: ResultStore,
    resolver: CaseResolver,
    case: CaseId,
    source: Source,
    open_cine: Callable[[], Cine],
) -> None:
    """Give the new `case` the corrections of its parts, and exclude those. Needs the lock.

    `case` is excluded if all of its parts were.
    """
    if not resolver.stored:
        return
    corrections, exclusions = CaseCorrections(), {}
    for start, fragment in _find_fragments(resolver, source, open_cine()):
        stored = CaseStore(store, fragment).read_corrections()
        shifted = replace(
            stored,
            frames={start + frame: value for frame, value in stored.frames.items()},
            key_frame=None if stored.key_frame is None else start + stored.key_frame,
            frame_count_ranges={},
        )
        is_excluded = read_review_status(store.path, fragment.name).excluded
        corrections = shifted.merge_onto(corrections)
        if normalize_case_name(fragment.name) in resolver.stored:
            exclusions[fragment.name] = is_excluded
    if corrections != CaseCorrections():
        CaseStore(store, case).write_corrections(corrections)
    if exclusions and all(exclusions.values()):
        exclusions[case.name] = True
    for name in exclusions:
        status = replace(read_review_status(store.path, name), excluded=True)
        store.write_review_status(name, status, AUTOMATIC)
