import numpy as np
import slicer

from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.scene import CineResult, Result

from . import nodes


def test_a_scene_opens_with_every_correction(scene, logic, released, tmp_path):
    truth = np.load(released / "truth.npz")
    assert scene.ReadFromMRB(str(released / "scene.mrb"), False)
    for _ in range(2):
        (result,) = logic.results(volume := slicer.util.getNode("corrected"))
        assert logic.process(volume).anchor is result.anchor
        assert nodes.get_segment_mask(result, "12")[0][truth["11"]].all()
        assert not result.labelling.labels[truth["8"]].any()
        assert result.segmentation.GetSegmentation().GetSegment("SYNTAX_5").GetName() == "culprit"
        assert result.table.GetTable().GetColumnByName("Note").GetValue(0) == "short"
        assert result.labelling.spacing.mm == 0.5

        cine = CineResult.find(slicer.util.getNode("run"))
        assert logic.processAllFrames(cine.source).anchor is cine.anchor
        for frame in (0, 1):
            assert not cine.labelling(frame).labels[truth[f"erased{frame}"]].any()
        nodes.save_and_reload(tmp_path)


def test_an_old_result_that_slicer_cropped_reads_back(released, tmp_path):
    path = released / "results/run.frame0001.seg.nrrd"
    saved = nodes.open_and_save(path, tmp_path / path.name)
    np.testing.assert_array_equal(
        read_labels(saved, (256, 256), 1), read_labels(path, (256, 256), 1)
    )


def test_a_scene_is_migrated_as_it_loads_and_shows_its_stored_result(scene, ui, released):
    assert scene.ReadFromMRB(str(released / "scene.mrb"), False)
    (result,) = Result.list_for_frames(volume := slicer.util.getNode("corrected"))
    assert not result.case.session.is_outdated  # its pending edits are still in the nodes
    assert result.case.session.corrections.spacing.mm == 0.5
    ui.inputSelector.setCurrentNode(volume)
    assert ui.resultsTable.rowCount == len(result.labelling.segments) > 0


def test_a_later_releases_scene_is_refused(scene, logic, ui, volume, tmp_path):
    node = logic.process(volume).case.node
    node.SetParameter("Result", '{"format_version": 99}')
    nodes.save_and_reload(tmp_path)
    assert "from a later CoronaryMGM" in ui.statusText.text
