"""The identifying values of a DICOM header, and whether a file name contains one of them."""

from __future__ import annotations

import calendar
import re
import unicodedata
from collections.abc import Iterable, Iterator, MutableSequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise, permutations
from typing import TYPE_CHECKING

from .dicom_header import get_text

if TYPE_CHECKING:
    from pydicom import Dataset

# Besides these, every attribute with the VR PN counts.
_IDENTIFIER_KEYWORDS = (
    "PatientID", "OtherPatientIDs", "AccessionNumber", "AdmissionID", "MedicalRecordLocator",
    "ServiceEpisodeID", "ClinicalTrialSubjectID", "PatientAddress", "PatientTelephoneNumbers",
    "PatientTelecomInformation", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID",
)  # fmt: skip
# These are often counters such as "12", which identify nobody.
_ORDER_KEYWORDS = (
    "StudyID", "RequestedProcedureID", "ScheduledProcedureStepID", "PerformedProcedureStepID",
    "PlacerOrderNumberImagingServiceRequest", "FillerOrderNumberImagingServiceRequest",
)  # fmt: skip
_DATE_KEYWORDS = ("PatientBirthDate", "StudyDate", "SeriesDate", "AcquisitionDate")
_SEQUENCE_KEYWORDS = ("OtherPatientIDsSequence", "RequestAttributesSequence")
_MIN_SUBSTRING_LENGTH = 4  # a shorter identifier counts only as a whole token
_MIN_SIMILARITY = 0.8

# Words of file names that exporters generate. They are nobody's name or initials.
_TECHNICAL_WORDS = frozenset({
    "im", "ima", "img", "image", "file", "zip", "dicom", "xa", "run", "cine", "ser", "series", "se",
    "frame", "view", "coro", "angio", "left", "right", "lca", "rca", "lao", "rao", "cra", "cau",
})  # fmt: skip
# Romanizations of these scripts follow the spelling. Those of others follow a reading, or add
# vowels, which the header does not give.
_ALPHABETIC_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK")
# Spellings of one sound in common romanizations, in the order of substitution.
_SPELLING_VARIANTS = (
    ("(?<=[aou])e", ""), ("s[c]?h|sz|zh|t?ch|cz", "s"), ("ph", "f"), ("x", "ks"), ("t[sz]|z", "s"),
    ("[cqg]", "k"), ("ou|oo", "u"), ("ee|[yj]", "i"), ("[wv]", "f"), ("(?<=[kt])h", ""),
    (r"(.)\1+", r"\1"),
)  # fmt: skip


def _format_date(date: str) -> Iterator[str]:
    """Yield a DA value in each order that a file name may have."""
    if match := re.fullmatch(r"(\d{4})\D?(0[1-9]|1[0-2])\D?(\d\d)", date):
        full_year, month, day = match.groups()
        month_name = calendar.month_abbr[int(month)]
        for year in (full_year, full_year[2:]):
            yield from (year + month + day, day + month + year, month + day + year)
        yield from (f"{int(day)}{int(month)}{full_year}", f"{int(month)}{int(day)}{full_year}")
        yield from (f"{int(day)}{month_name}{full_year}", f"{month_name}{int(day)}{full_year}")


def _list_values(header: Dataset, key: str | int) -> list[str]:
    with suppress(ValueError, TypeError):
        value = header[key].value if key in header else None
        return [
            str(item) for item in (value if isinstance(value, MutableSequence) else [value]) if item
        ]
    return []


def get_identifiers(header: Dataset) -> tuple[str, ...]:
    """Return the names, numbers and dates in `header` that may identify the patient."""
    name_keys = [tag for tag in header.keys() if _is_person_name(tag)]  # noqa: SIM118
    # A caret marks a value as a person's name, even if it has one component.
    values = [f"{name}^" for key in name_keys for name in _list_values(header, key)]
    values += [value for key in _IDENTIFIER_KEYWORDS for value in _list_values(header, key)]
    order_ids = (get_text(header, keyword) for keyword in _ORDER_KEYWORDS)
    values += [value for value in order_ids if len(value.lstrip("0")) >= _MIN_SUBSTRING_LENGTH]
    values += [text for key in _DATE_KEYWORDS for text in _format_date(get_text(header, key))]
    for keyword in _SEQUENCE_KEYWORDS:
        values += [value for item in header.get(keyword) or [] for value in get_identifiers(item)]
    return tuple(dict.fromkeys(values))


@lru_cache(4096)
def _is_person_name(tag: int) -> bool:
    from pydicom.datadict import dictionary_has_tag, dictionary_VR

    return dictionary_has_tag(tag) and dictionary_VR(tag) == "PN"


def _tokenize(text: str) -> list[str]:
    """Return the lower-case ASCII words and numbers of `text`, split at changes of case too."""
    from anyascii import anyascii  # Slicer lacks it until the first Apply

    ascii_text = re.sub("['`]", "", anyascii(unicodedata.normalize("NFC", text)))
    return [token.lower() for token in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", ascii_text)]


def _is_technical(word: str) -> bool:
    return len(word) == 1 or word in _TECHNICAL_WORDS


def _normalize_spelling(word: str) -> str:
    for pattern, replacement in _SPELLING_VARIANTS:
        word = re.sub(pattern, replacement, word)
    return word


def _has_non_alphabetic_script(text: str) -> bool:
    return any(
        unicodedata.category(character) in ("Lo", "Ll", "Lu")
        and not unicodedata.name(character, "").startswith(_ALPHABETIC_SCRIPTS)
        for character in text
    )


def _contains_number(tokens: list[str], identifier: str) -> bool:
    """Return whether `tokens` contain the whole identifier, or a number that is part of it."""
    identifier_tokens = _tokenize(identifier)
    whole = "".join(identifier_tokens).lstrip("0")
    if re.fullmatch(r"[\d.]+", identifier) and identifier.count(".") > 2:
        return whole in "".join(tokens)  # the components of a UID are not specific to it
    numbers = [token.lstrip("0") for token in identifier_tokens if token.isdecimal()]
    if len(numbers) > 1 and not re.search("[a-z]", whole):
        numbers = []  # the groups of a telephone number or a date
    unpadded = "".join(token.lstrip("0") for token in identifier_tokens)
    return any(
        value in "".join(tokens) or value in "".join(token.lstrip("0") for token in tokens)
        for value in (whole, unpadded, *numbers)
        if len(value) >= _MIN_SUBSTRING_LENGTH
    ) or any(
        len(value) > 1 and value in (token, token.lstrip("0") if len(value) > 2 else "")
        for value in (whole, "".join(identifier_tokens))
        for token in (*tokens, *map("".join, pairwise(tokens)))
    )


def _contains_name(tokens: list[str], name: str) -> bool:
    """Return whether `tokens` contain a component of `name`, in any spelling, or its initials."""
    components = [token for token in _tokenize(name) if token.isalpha()][:8]
    words = [token for token in tokens if token.isalpha() and token not in _TECHNICAL_WORDS]
    if not (components and words):
        return False
    initials = sorted(component[0] for component in components)
    if len(initials) > 1 and any(initials == sorted(word) for word in (*words, "".join(words))):
        return True
    variants = [word for word in components if len(word) > 1]
    variants += map("".join, permutations(components, 2))
    variants += [a + b[0] for a, b in permutations(components, 2) if len(a) > 1]
    variants += [b[0] + a for a, b in permutations(components, 2) if len(a) > 1]
    normalized_words = [*map(_normalize_spelling, words)]
    joined = _normalize_spelling("".join(words))
    for variant in {*variants}:
        normalized = _normalize_spelling(variant)
        if len(variant) >= _MIN_SUBSTRING_LENGTH and variant in "".join(words):
            return True
        if len(normalized) >= _MIN_SUBSTRING_LENGTH and normalized in joined:
            return True
        for word, normalized_word in zip(words, normalized_words, strict=True):
            is_affix = len(variant) == 3 and variant in (word[:3], word[-3:])
            is_similar = min(len(normalized), len(normalized_word)) > _MIN_SUBSTRING_LENGTH and (
                SequenceMatcher(None, normalized, normalized_word).ratio() >= _MIN_SIMILARITY
            )
            if normalized == normalized_word or is_similar or (is_affix and variant in components):
                return True
    return False


def is_generic_name(file_name: str) -> bool:
    """Return whether `file_name` has only technical words and short counters."""
    return all(
        len(token.lstrip("0")) < _MIN_SUBSTRING_LENGTH
        if token.isdecimal()
        else _is_technical(token)
        for token in _tokenize(file_name)
    )


def contains_identifier(file_name: str, identifiers: Iterable[str]) -> bool:
    """Return whether `file_name` may contain one of `identifiers`. In doubt, return True.

    A person's name is marked by a caret, or has no digit. If it or `file_name` is in a script
    with no reliable romanization, every word that is not technical may be that name.
    """
    identifiers = tuple(identifiers)
    tokens = _tokenize(file_name) if identifiers else []
    has_free_text = any(token.isalpha() and not _is_technical(token) for token in tokens)
    for identifier in identifiers:
        has_digit = any(character.isdecimal() for character in identifier)
        if has_digit and _contains_number(tokens, identifier):
            return True
        if "^" in identifier or not has_digit:
            is_incomparable = _has_non_alphabetic_script(file_name) or (
                has_free_text and _has_non_alphabetic_script(identifier)
            )
            if is_incomparable or _contains_name(tokens, identifier):
                return True
    return False
