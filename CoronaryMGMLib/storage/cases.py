"""Case identity in a result directory, and the names of cases.

A case is its pixels and the study in its header. Its name is given once and never changes, so that
a renamed, moved, copied or converted input keeps its results, corrections and review status.
"""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path

from ..imaging.cine import Cine
from ..reading.identifiers import contains_identifier
from ..reading.study_ids import get_uid_part, migrate_study_id
from ..results.worklist import CaseSummary
from .atomic import read_json_cache, write_bytes_atomically
from .case_index import IndexedCase, list_indexed_cases
from .migrations import overlay_matches_frame
from .result_files import get_case_name
from .transactions import HIDDEN


@dataclass(frozen=True)
class CaseId:
    """`pixels` is the cine's fingerprint. `study` is the id under which the case counts.

    `header_study` is the id that its header gives, which `--folder-studies` may override. Both are
    empty if unknown. `subject` and `visit` are the user's, from `--subjects`.
    """

    name: str
    pixels: str
    study: str = ""
    header_study: str = ""
    subject: str = ""
    visit: str = ""

    @property
    def long_name(self) -> str:
        """The name to use where another case has `name`."""
        return f"{self.name}-{self.pixels[:8]}"

    @property
    def has_header(self) -> bool:
        """Whether a header gave its study. Release 0.3.0 stored a `study` with no suffix."""
        return bool(self.header_study or (self.study and self.study == get_uid_part(self.study)))

    def accepts_header(self, header_study: str) -> bool:
        """Return whether equal pixels with this `header_study` are the same case."""
        if not (header_study and self.has_header):
            return True
        return header_study.startswith(self.header_study or self.study)


def get_case_id(case: CaseSummary) -> CaseId:
    return CaseId(
        case.name,
        case.key.pixels or "",
        case.study,
        case.key.header_study or "",
        case.subject,
        case.visit,
    )


def normalize_case_name(name: str) -> str:
    """Names with the same normal form are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def sanitize_case_name(stem: str) -> str:
    """Return a name that cannot be confused with a file of another case."""
    return re.sub(r"\.(frame\d{4}|own|run)$", r"_\1", stem, flags=re.IGNORECASE)


class CaseResolver:
    """A snapshot of a directory's cases, to which `resolve` adds. It writes nothing."""

    def __init__(
        self, directory: Path, stored: Iterable[IndexedCase], registered: Iterable[CaseId]
    ) -> None:
        self._directory = directory
        self._cases: dict[str, CaseId] = {}
        self._keys_by_pixels: dict[str, set[str]] = defaultdict(set)
        self.stored = {normalize_case_name(case.name): case for case in stored}
        for case in registered:
            self._add(case)
        # Results, which may have been copied in, override the registry.
        for x in self.stored.values():
            self._add(CaseId(x.name, x.pixels, x.study, x.header_study, x.subject, x.visit))

    def _add(self, case: CaseId) -> None:
        self._cases[key := normalize_case_name(case.name)] = case
        self._keys_by_pixels[case.pixels].add(key)

    def list_with_pixels(self, pixels: str) -> list[CaseId]:
        cases = (self._cases[key] for key in sorted(self._keys_by_pixels.get(pixels, ())))
        return [case for case in cases if case.pixels == pixels]

    def find_unhashed(self, name: str, open_cine: Callable[[], Cine]) -> CaseId | None:
        """Return the case `name` if a release before 0.3.0 computed it from this cine."""
        case = self._cases.get(key := normalize_case_name(name))
        if not case or case.pixels:
            return None
        stored = self.stored[key]
        is_match = overlay_matches_frame(
            self._directory, stored.result, stored.key_frame, open_cine()
        )
        return case if is_match else None

    def _find(
        self, requested: CaseId, open_cine: Callable[[], Cine], taken: Container[str]
    ) -> CaseId | None:
        keys = [*map(normalize_case_name, (requested.name, requested.long_name))]
        for key in (*keys, *sorted(self._keys_by_pixels.get(requested.pixels, ()))):
            if case := self.find_unhashed(key, open_cine):
                return case
        return max(
            (
                case
                for case in self.list_with_pixels(requested.pixels)
                if case.accepts_header(requested.header_study) and case.name not in taken
            ),
            key=lambda case: (
                normalize_case_name(case.name) in keys,
                case.header_study == requested.header_study,
            ),
            default=None,
        )

    def _generate_names(self, requested: CaseId, identifiers: Iterable[str]) -> Iterator[str]:
        if contains_identifier(requested.name, identifiers):
            requested = replace(requested, name=requested.pixels)
        yield from (requested.name, requested.long_name)
        yield from (f"{requested.long_name}-{n}" for n in range(2, len(self._cases) + 3))

    def resolve(
        self,
        requested: CaseId,
        identifiers: Iterable[str],
        open_cine: Callable[[], Cine],
        taken: Container[str] = (),
    ) -> CaseId:
        """Return the existing case that `requested` is, with its stored study, or a new one.

        The cases named in `taken` belong to other inputs.
        """
        requested = replace(requested, name=sanitize_case_name(requested.name))
        if existing := self._find(requested, open_cine, taken):
            case = CaseId(
                existing.name,
                requested.pixels,
                existing.study or requested.study,
                existing.header_study or requested.header_study,
                existing.subject,
                existing.visit,
            )
        else:
            names = self._generate_names(requested, identifiers)
            name = next(name for name in names if normalize_case_name(name) not in self._cases)
            case = replace(requested, name=name)
        self._add(case)
        return case


def _get_entry_name(case_name: str) -> str:
    return sha256(os.fsencode(normalize_case_name(case_name))).hexdigest()[:24]


class CaseNames:
    """The registry: one small file for each name that was given, which outlives the results."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._registry = directory, directory / HIDDEN / "names"

    def list_result_names(self, name: str) -> list[str]:
        """Return the names of the results of the case `name`: its key frame's and its frames'."""
        file_names = os.listdir(self._directory) if self._directory.is_dir() else []
        key = normalize_case_name(name)
        stems = (
            file_name.removesuffix(".json")
            for file_name in file_names
            if file_name.endswith(".json") and normalize_case_name(file_name).startswith(key)
        )
        return sorted(stem for stem in stems if normalize_case_name(get_case_name(stem)) == key)

    def create_resolver(self) -> CaseResolver:
        stored = list_indexed_cases(self._directory)
        file_names = set(os.listdir(self._registry) if self._registry.is_dir() else ())
        file_names -= {_get_entry_name(case.name) for case in stored}
        paths = (self._registry / name for name in file_names if not name.startswith("."))
        entries = filter(None, map(read_json_cache, paths))
        cases = (CaseId(**entry | {"study": migrate_study_id(entry["study"])}) for entry in entries)
        return CaseResolver(self._directory, stored, cases)

    def resolve_name(self, requested: CaseId, cine: Cine) -> CaseId:
        """Return the case of `cine` under the name that it has or would get. Write nothing."""
        requested = replace(requested, header_study=cine.study)
        return self.create_resolver().resolve(requested, cine.identifiers, lambda: cine)

    def register(self, case: CaseId) -> None:
        """Reserve the name of a resolved `case`. Needs the lock under which it was resolved."""
        path = self._registry / _get_entry_name(case.name)
        if read_json_cache(path) != asdict(case):
            write_bytes_atomically(path, json.dumps(asdict(case)).encode())
