"""Pseudonymous study ids. They start with a letter, so that none parses as a number."""

from __future__ import annotations

import re
from hashlib import sha256
from typing import TYPE_CHECKING

from .dicom_header import get_text

if TYPE_CHECKING:
    from pydicom import Dataset

_PLACEHOLDER_ID = re.compile(r"|anon[a-z]*|unknown|none|null|na|noid|removed|patient|x+")


def _hash_text(text: str, length: int) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:length]


def _normalize_value(header: Dataset, keyword: str) -> str:
    return re.sub(r"[\W_]+", "", get_text(header, keyword).casefold()).lstrip("0")


def get_patient_key(header: Dataset) -> str:
    """Return text that differs between patients. It is identifying, and must not be stored.

    Where PatientID is empty or a placeholder, the name, birth date, sex and study date count.
    """
    patient_id = _normalize_value(header, "PatientID")
    if not _PLACEHOLDER_ID.fullmatch(patient_id):
        return patient_id
    keywords = "PatientName", "PatientBirthDate", "PatientSex", "StudyDate"
    return "|".join(_normalize_value(header, keyword) for keyword in keywords)


def compute_study_id(header: Dataset) -> str:
    """Return `s<hash of StudyInstanceUID>-<hash of it and the patient>`; empty with no UID."""
    uid = get_text(header, "StudyInstanceUID")
    return uid and f"s{_hash_text(uid, 12)}-{_hash_text(f'{uid} {get_patient_key(header)}', 6)}"


def get_uid_part(study_id: str) -> str:
    """Return `study_id` without the hash of the patient."""
    return study_id.partition("-")[0]


def migrate_study_id(study_id: str) -> str:
    """Add the leading letter to an id of release 0.3.0, which was 12 hexadecimal digits."""
    return f"s{study_id}" if re.fullmatch("[0-9a-f]{12}", study_id) else study_id
