import os
import re
import sys

import numpy as np
import pytest
import slicer

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.resources import get_user_library_path
from CoronaryMGMLib.scene.volumes import add_volume
from Testing.helpers import ARTERY_OF, ROOT

from . import nodes
from .nodes import get_segment


@pytest.fixture
def result(logic, volume):
    return logic.process(volume)


def test_every_kind_of_edit_outlives_every_kind_of_rerun(logic, result, volume, tmp_path):
    renamed, noted, erased = (
        nodes.get_segment_mask(result, syntax) for syntax in ("12a", "6", "8")
    )
    added, calcium = np.zeros((2, 1, 512, 512), bool)
    added[0, 480:486, 20:120], calcium[0, 5:20, 5:20] = True, True
    segmentation = result.segmentation.GetSegmentation()
    get_segment(result, "12a").SetName("RI")
    get_segment(result, "6").SetName("culprit")
    get_segment(result, "5").SetColor(0, 1, 0)
    segmentation.RemoveSegment("SYNTAX_8")
    nodes.paint_segment(
        result.segmentation, volume, segmentation.AddEmptySegment("", "Segment_1"), added
    )
    nodes.paint_segment(
        result.segmentation, volume, segmentation.AddEmptySegment("mine", "calcium"), calcium
    )
    ostium = result.labelling.nodes[0].points[-12]
    logic.moveOstium(result, *ostium)
    result.table.AddColumn().SetName("Note")
    result.table.SetCellText(0, result.table.GetNumberOfColumns() - 1, "short")
    assert nodes.has_pending_edits(result)

    def reload_and_process():
        nodes.save_and_reload(tmp_path)
        return logic.process(slicer.util.getNode("phantom"))

    for rerun in (
        lambda: logic.matchAgain(result),
        lambda: logic.process(volume),
        lambda: logic.process(volume, extent="focus"),
        reload_and_process,
    ):
        new_result = rerun()
        labels = new_result.labelling.labels[None]
        assert nodes.get_segment_mask(new_result, "12")[renamed].all()
        assert nodes.get_segment_mask(new_result, "6")[noted].all()
        assert get_segment(new_result, "6").GetName() == "culprit"
        assert get_segment(new_result, "5").GetColor() == (0, 1, 0)
        assert labels[added].all()
        assert not labels[erased | calcium].any()
        actual_calcium = slicer.util.arrayFromSegmentBinaryLabelmap(
            new_result.segmentation, "mine", new_result.volume
        )
        np.testing.assert_array_equal(actual_calcium > 0, calcium)
        assert np.hypot(*(new_result.labelling.ostium - ostium)) < 4
        assert new_result.table.GetTable().GetColumnByName("Note").GetValue(0) == "short"
        assert not nodes.has_pending_edits(new_result)


def test_a_pinned_name_changes_its_neighbours(logic, result):
    """If a marginal is the distal circumflex, what was that beside it cannot be."""
    marginal, former = (
        nodes.get_segment_mask(result, "12a")[0],
        nodes.get_segment_mask(result, "13")[0],
    )
    logic.rename(result, "OM1", "13")
    labels = logic.matchAgain(result).labelling.labels
    assert (labels[marginal] == BY_SYNTAX["13"].label).all()
    assert (ARTERY_OF[labels[former]] != "LCX").mean() > 0.8


def test_moving_the_volume_is_no_edit(logic, result, volume):
    volume.SetOrigin(40, 10, 3)
    nodes.add_rotation(volume)
    assert not nodes.has_pending_edits(result)
    labels = result.labelling.labels
    logic.matchAgain(result)
    np.testing.assert_array_equal(nodes.get_segment_mask(result, "5")[0], labels == 5)
    assert result.ostium.GetTransformNodeID() == volume.GetTransformNodeID()


def test_edits_do_not_pass_to_other_pixels_in_the_same_node(logic, result, volume, right):
    logic.rename(result, "5", "12")
    slicer.util.updateVolumeFromArray(volume, right.angiogram.pixels[None])
    with pytest.raises(CoronaryMGMError, match="has changed"):
        logic.matchAgain(result)
    assert not any(summary.pinned for summary in logic.process(volume).labelling.segments)


def test_discarding_leaves_no_node(scene, logic, volume):
    scene.GetSubjectHierarchyNode()
    before = {node.GetClassName() for node in scene.GetNodes()}
    logic.discard(logic.process(volume))
    assert logic.results(volume) == []
    assert {node.GetClassName() for node in scene.GetNodes()} == before


def test_a_case_in_my_templates_counts_until_it_is_removed(logic, result, left):
    marginal = nodes.get_segment_mask(result, "12a")[0]
    logic.rename(result, "OM1", "Ramus intermedius")
    name = logic.addToMyTemplates(result)
    assert logic.addToMyTemplates(result) == name
    assert list(logic.myTemplates()) == [name]
    assert b"phantom" not in get_user_library_path().read_bytes()  # the node's name

    def compute_ramus_fraction():
        noise = np.random.default_rng(0).normal(0, 2, marginal.shape)
        labels = logic.process(add_volume(left.angiogram.pixels + noise, "next")).labelling.labels
        return (ARTERY_OF[labels[marginal]] == "RI").mean()

    assert compute_ramus_fraction() > 0.6
    logic.removeFromMyTemplates(name)
    assert logic.myTemplates() == {}
    assert compute_ramus_fraction() < 0.2


def test_a_failed_write_keeps_my_templates_whole(logic, result, right, monkeypatch):
    name = logic.addToMyTemplates(result)
    other = logic.process(add_volume(right.angiogram.pixels, "right"))

    def raise_disk_full(*paths):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        logic.addToMyTemplates(other)
    assert list(logic.myTemplates()) == [name]


def test_export_includes_edits_not_yet_matched(logic, result, volume, tmp_path):
    volume.SetName("../Müller: LAO")
    diagonal = nodes.get_segment_mask(result, "9")[0]
    logic.rename(result, "9", "10")
    paths = logic.export(result, tmp_path / "résultats 1")
    segmentation = tmp_path / "résultats 1" / "_Müller_ LAO.seg.nrrd"
    assert segmentation in paths
    assert all(path.is_file() for path in paths)
    assert (read_labels(segmentation, (512, 512))[diagonal] == BY_SYNTAX["10"].label).all()


def test_the_explanation_draws_agreeing_matches(logic, result):
    image = np.array(logic.explain(result, "LM"))
    assert (image == (70, 225, 110)).all(2).sum() > 500
    with pytest.raises(CoronaryMGMError, match="no segment"):
        logic.explain(result, "pRCA")


def test_the_examples_in_the_docs(module, picture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "CoronaryMGM", module)
    picture.parent.rename(tmp_path / "angiograms")
    examples = 0
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        names = {"slicer": slicer}
        for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(code, names)
            examples += 1
    assert examples >= 5
    assert (tmp_path / "results" / "case.seg.nrrd").exists()
