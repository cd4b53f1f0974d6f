"""Arteries, SYNTAX segments, parents, colours and SNOMED codes.

Label maps and graph nodes hold a segment's `label`: its index in `SEGMENTS`, counted from 1.
Models and template libraries store these numbers, so rows are only ever appended.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat

Colour = tuple[int, int, int]

COLOURS: dict[str, Colour] = {
    "LMA": (255, 225, 60),
    "LAD": (240, 60, 60),
    "D": (255, 155, 50),
    "LCX": (60, 130, 255),
    "OM": (60, 220, 230),
    "RI": (200, 110, 255),
    "RCA": (70, 205, 90),
    "PDA": (255, 120, 200),
    "PLB": (195, 240, 110),
    "Other": (205, 195, 175),
}
ARTERIES = tuple(COLOURS)
TRUNKS = ("LMA", "LAD", "LCX", "RCA")
_BRANCHES = (("LAD", "D"), ("LCX", "OM"))


@dataclass(frozen=True)
class Segment:
    """One SYNTAX segment, or the unnamed vessel, whose `syntax` and `side` are empty."""

    label: int
    syntax: str
    artery: str
    side: str
    parent: str
    short_name: str
    name: str
    code: str
    meaning: str

    @property
    def colour(self) -> Colour:
        return COLOURS[self.artery]

    @property
    def title(self) -> str:
        """The name that users see, such as 'Mid LAD (7)'."""
        return f"{self.name} ({self.syntax})" if self.syntax else self.name

    @property
    def slicer_id(self) -> str:
        return f"SYNTAX_{self.syntax}" if self.syntax else self.artery

    @property
    def tags(self) -> dict[str, str]:
        """The tags of this segment in a Slicer segmentation."""
        terminology = (
            "Segmentation category and type - DICOM master list~SCT^123037004^Anatomical Structure"
            f"~SCT^{self.code}^{self.meaning}~^^~Anatomic codes - DICOM master list~^^~^^"
        )
        tags = {"TerminologyEntry": terminology, ARTERY_TAG: self.artery}
        return tags | {SYNTAX_TAG: self.syntax} if self.syntax else tags


ARTERY_TAG = "CoronaryMGM.Artery"
SYNTAX_TAG = "CoronaryMGM.Syntax"
FRAME_TAG = "CoronaryMGM.Frame"
CASE_TAG = "CoronaryMGM.Case"  # the hash of the case's pixels
COMPUTED_TAG = "CoronaryMGM.Computed"  # the checksum of a segment that no user has named

# SYNTAX | artery | side | parent | short name | name | SNOMED CT code | its meaning in CID 3015
_TABLE = """
1|RCA|right||pRCA|Proximal RCA|91083009|Proximal Right Coronary Artery
2|RCA|right|1|mRCA|Mid RCA|450960006|Mid Right Coronary Artery
3|RCA|right|2|dRCA|Distal RCA|41879009|Distal Right Coronary Artery
4|PDA|right|3|PDA|Right posterior descending|53655008|Posterior Descending Right Coronary Artery
5|LMA|left||LM|Left main|3227004|Left Main Coronary Artery
6|LAD|left|5|pLAD|Proximal LAD|68787002|Proximal Left Anterior Descending Coronary Artery
7|LAD|left|6|mLAD|Mid LAD|91748002|Mid Left Anterior Descending Coronary Artery
8|LAD|left|7|dLAD|Distal LAD|36672000|Distal Left Anterior Descending Coronary Artery
9|D|left|6|D1|First diagonal|91750005|1st Diagonal Coronary Artery
9a|D|left|6|D1a|Additional first diagonal|91750005|1st Diagonal Coronary Artery
10|D|left|7|D2|Second diagonal|91751009|2nd Diagonal Coronary Artery
10a|D|left|7|D2a|Additional second diagonal|91751009|2nd Diagonal Coronary Artery
11|LCX|left|5|pLCX|Proximal circumflex|52433000|Proximal Circumflex Coronary Artery
12|RI|left|5|RI|Ramus intermedius|244252004|Intermediate Artery (Ramus)
12a|OM|left|11|OM1|First obtuse marginal|91754001|1st Marginal Coronary Artery
12b|OM|left|11|OM2|Second obtuse marginal|91755000|2nd Marginal Coronary Artery
13|LCX|left|11|dLCX|Distal circumflex|6511003|Distal Circumflex Coronary Artery
14|OM|left|13|LPL|Left posterolateral|57823005|Left Posterolateral Circumflex Coronary Artery
14a|OM|left|13|LPLa|Left posterolateral a|91757008|1st Left Posterolateral Coronary Artery
14b|OM|left|13|LPLb|Left posterolateral b|91758003|2nd Left Posterolateral Coronary Artery
15|PDA|left|13|LPDA|Left posterior descending|91760001|\
Left Posterior Descending Circumflex Coronary Artery
16|PLB|right|3|RPL|Right posterolateral|17269004|Posterolateral branch of right Coronary Artery
16a|PLB|right|16|RPLa|Right posterolateral a|91761002|1st Right posterolateral Coronary Artery
16b|PLB|right|16|RPLb|Right posterolateral b|91762009|2nd Right posterolateral Coronary Artery
16c|PLB|right|16|RPLc|Right posterolateral c|91763004|3rd Right posterolateral Coronary Artery
|Other|||Other|Other vessel|41801008|Coronary artery
"""

SEGMENTS = tuple(
    Segment(label, *row.split("|")) for label, row in enumerate(_TABLE.strip().splitlines(), 1)
)
BY_LABEL = {segment.label: segment for segment in SEGMENTS}
BY_SYNTAX = {segment.syntax: segment for segment in SEGMENTS if segment.syntax}
OTHER = SEGMENTS[25]
LABEL_COUNT = len(SEGMENTS) + 1  # with 0, the background
SAME_ARTERY = [[a.artery == b.artery for a in SEGMENTS] for b in SEGMENTS]


def to_colour(components: Iterable[float]) -> Colour:
    """Convert Slicer's RGB `components`, from 0 to 1, to integers from 0 to 255."""
    red, green, blue = (round(255 * component) for component in components)
    return red, green, blue


def get_ancestors(segment: Segment) -> tuple[Segment, ...]:
    """Return the segments upstream of `segment`, nearest first."""
    if not segment.parent:
        return ()
    parent = BY_SYNTAX[segment.parent]
    return (parent, *get_ancestors(parent))


def can_feed(parent: Segment, child: Segment) -> bool:
    """Whether `child` can lie directly downstream of `parent`.

    Segments between them may be missing. A branch may leave any part of its trunk or share a
    stem with the branch before it, and the ramus may leave just past the left main.
    """
    if child in (parent, OTHER) or parent in get_ancestors(child):
        return True
    if parent.artery == child.artery and parent.side == child.side:
        return parent.label < child.label
    return (parent.artery, child.artery) in _BRANCHES or (
        child.artery == "RI" and parent.parent == "5" and parent.artery != "RI"
    )


def get_main_side(labels: Iterable[int], weights: Iterable[float] | None = None) -> str:
    """'left' or 'right': the tree that most of these labels belong to. '' if none has a side."""
    totals = {"left": 0.0, "right": 0.0, "": 0.0}
    for label, weight in zip(labels, repeat(1) if weights is None else weights, strict=False):
        totals[BY_LABEL.get(label, OTHER).side] += float(weight)
    del totals[""]
    return max(totals, key=totals.__getitem__) if any(totals.values()) else ""


def get_distal_sides(labels: Iterable[int]) -> list[str]:
    """Which of 'LAD' and 'LCX' these labels follow past the proximal segment, or into a branch."""
    arteries = {
        BY_LABEL[label].artery
        for label in labels
        if label and BY_LABEL[label].syntax not in ("6", "11")
    }
    return [trunk for trunk, branch in _BRANCHES if arteries & {trunk, branch}]


def find_segment(name: str) -> Segment | None:
    """The segment with this SYNTAX number, short name, name or title, in any letter case."""
    normalized_name = " ".join(name.casefold().split())
    for segment in SEGMENTS:
        aliases = (segment.syntax, segment.short_name, segment.name, segment.title)
        if normalized_name and normalized_name in map(str.casefold, aliases):
            return segment
    return None


def identify_segment(name: str, tags: Mapping[str, str]) -> Segment | None:
    """The segment that a Slicer segment stands for, if any.

    Renaming in Slicer changes the name, and picking a term changes the terminology entry. Neither
    changes our tags, so whichever disagrees with the tags is the user's choice. A new segment
    inherits the last one's term, so its term counts only if it also has that term's name.
    """
    tagged = get_tagged_segment(tags)
    named = find_segment(name)
    entry = tags.get("TerminologyEntry", "")
    coded = [segment for segment in SEGMENTS if f"~SCT^{segment.code}^" in entry]
    if named and named is not tagged:
        return named
    if not tagged:
        return next(
            (segment for segment in coded if segment.meaning.casefold() == name.casefold()), None
        )
    return coded[0] if coded and tagged not in coded else tagged


def get_tagged_segment(tags: Mapping[str, str]) -> Segment | None:
    return (
        OTHER if tags.get(ARTERY_TAG) == OTHER.artery else BY_SYNTAX.get(tags.get(SYNTAX_TAG, ""))
    )
