from pydicom.sr.codedict import codes

from CoronaryMGMLib.anatomy import (
    BY_SYNTAX,
    OTHER,
    SEGMENTS,
    find_segment,
    get_distal_sides,
    identify_segment,
)


def test_codes_are_those_of_cid_3015():
    meanings = {code.value: code.meaning for code in codes.CID3015.concepts.values()}
    assert all(meanings[segment.code] == segment.meaning for segment in BY_SYNTAX.values())
    assert OTHER.code == codes.SCT.CoronaryArtery.value


def test_stored_label_numbers_never_change():
    stored = "1 2 3 4 5 6 7 8 9 9a 10 10a 11 12 12a 12b 13 14 14a 14b 15 16 16a 16b 16c "
    assert [segment.syntax for segment in SEGMENTS[:26]] == stored.split(" ")


def test_every_name_finds_its_own_segment():
    for segment in SEGMENTS:
        for name in filter(None, (segment.syntax, segment.short_name, segment.name, segment.title)):
            assert find_segment(f" {name.upper()} ") is segment


def test_a_changed_name_or_term_beats_the_old_tags():
    lad, diagonal = BY_SYNTAX["7"], BY_SYNTAX["9"]
    assert identify_segment("D1", lad.tags) is diagonal
    assert (
        identify_segment(
            lad.title, lad.tags | {"TerminologyEntry": diagonal.tags["TerminologyEntry"]}
        )
        is diagonal
    )
    assert identify_segment("culprit", BY_SYNTAX["9a"].tags) is BY_SYNTAX["9a"]
    assert identify_segment("stent", {}) is None


def test_a_side_is_distal_past_its_proximal_segment():
    sides = {s.syntax: get_distal_sides([0, s.label]) for s in SEGMENTS}
    assert {n for n in sides if sides[n] == ["LAD"]} == {"7", "8", "9", "9a", "10", "10a"}
    assert {n for n in sides if sides[n] == ["LCX"]} == {"13", "12a", "12b", "14", "14a", "14b"}
