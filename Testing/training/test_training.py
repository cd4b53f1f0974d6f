import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from safetensors.torch import save_file
from scipy.ndimage import binary_dilation, binary_erosion, gaussian_filter

from CoronaryMGMLib.anatomy import ARTERIES, BY_SYNTAX, OTHER, SEGMENTS
from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.cli import main
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.phantom import make_phantom
from CoronaryMGMLib.resources import MODEL_NAME
from CoronaryMGMLib.segmentation.resnet import build_resnet_levels
from CoronaryMGMLib.training import evaluation
from CoronaryMGMLib.training.calibration import fit_thresholds
from CoronaryMGMLib.training.datasets import AnnotatedFrame, read_cases
from CoronaryMGMLib.training.loop import DeadlineError, Schedule, fit_network
from CoronaryMGMLib.training.partial_labels import ARTERY_OF_CODE, CALLED
from CoronaryMGMLib.training.pretrained import copy_with_extra_heads
from CoronaryMGMLib.training.pseudo_labels import compute_pseudo_labels, predict_ensemble
from CoronaryMGMLib.training.samples import HELD_OUT, Sample, assign_folds
from CoronaryMGMLib.training.scoring import Scores
from Testing.helpers import ARTERY_OF, draw_tubes, run_cli, save_image

TINY = [
    "--fold-steps=1",
    "--teacher-steps=1",
    "--image-steps=1",
    "--matcher-steps=3",
    "--phantoms=3",
    "--query-views=1",
    "--device=cpu",
]


def write_coco(directory, phantoms, category):
    """With ARCADE's quirks: RGB files, and ids that are not file names."""
    coco = {"categories": [], "images": [], "annotations": []}
    for number, (name, phantom) in enumerate(phantoms.items()):
        save_image(directory / f"images/{name}.png", np.dstack([phantom.angiogram.pixels] * 3))
        coco["images"].append({"id": 9 - number, "file_name": f"{name}.png"})
        for segment in (
            segment for segment in SEGMENTS if category(segment) and segment.label in phantom.labels
        ):
            shape = rle.encode(np.asfortranarray(phantom.labels == segment.label))
            shape["counts"] = shape["counts"].decode()
            annotation = {"id": 1, "image_id": 9 - number, "category_id": 50 - segment.label}
            coco["annotations"].append(annotation | {"segmentation": shape})
            coco["categories"].append({"id": 50 - segment.label, "name": category(segment)})
    (directory / "annotations").mkdir()
    (directory / "annotations/train.json").write_text(json.dumps(coco), "utf-8-sig")
    return directory


@pytest.fixture(scope="module")
def arcade(tmp_path_factory):
    phantoms = {"0": make_phantom(0, "left"), "1": make_phantom(1, "right")}
    return write_coco(tmp_path_factory.mktemp("arcade"), phantoms, lambda segment: segment.syntax)


@pytest.fixture(scope="module")
def by_artery(tmp_path_factory, left, right):
    """A left tree named by artery, and a right one that has only its vessel mask."""
    directory = tmp_path_factory.mktemp("whole")
    save_image(directory / "images/p_1_right.png", right.angiogram.pixels)
    for name, phantom in (("left", left), ("right", right)):
        save_image(directory / f"vessels/p_1_{name}.png", phantom.labels > 0)
    return write_coco(directory, {"p_1_left": left}, lambda x: x.artery in CALLED and x.artery)


@pytest.fixture(scope="module")
def lesions(tmp_path_factory, left):
    return write_coco(
        tmp_path_factory.mktemp("lesions"), {"7": left}, lambda x: x.label == 5 and "stenosis"
    )


def test_each_set_counts_for_what_it_says(arcade, by_artery, lesions, left):
    actual = [
        (case.labels.any(), *(mask is not None for mask in (case.whole, case.focus, case.lesions)))
        for directory in (arcade, by_artery, lesions)
        for case in read_cases(directory)
    ]
    assert actual == [(1, 0, 1, 0), (1, 0, 1, 0), (1, 1, 0, 0), (0, 1, 0, 0), (0, 0, 0, 1)]
    assert (next(read_cases(by_artery)).labels[left.labels == 7] == CALLED["LAD"]).all()


def test_a_set_named_by_artery_gives_templates_and_figures(by_artery, tmp_path, capsys):
    assert run_cli("templates", "build", by_artery, "--out", tmp_path / "lab") == 0
    assert (
        run_cli(
            "evaluate",
            by_artery,
            "--given-masks",
            "--templates",
            tmp_path / "lab",
            "--out",
            tmp_path,
        )
        == 0
    )
    overall = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("all"))
    assert float(overall.split()[2]) > 0.85


def test_a_teacher_names_what_is_left_out_and_changes_no_annotation(labeller, left):
    drawn = left.labels * np.isin(ARTERY_OF[left.labels], ("LMA", "LAD", "D"))
    drawn[drawn == BY_SYNTAX["9"].label] = BY_SYNTAX["10a"].label  # the teacher would not say so
    sample = Sample.from_annotated_frame(
        AnnotatedFrame("1", left.angiogram, drawn, focus=drawn > 0)
    )
    maps = predict_ensemble([labeller.model.image], sample.frame)
    taught = compute_pseudo_labels(sample, maps).apply_to(sample)
    np.testing.assert_array_equal(taught.pseudo_codes[drawn > 0], drawn[drawn > 0])
    circumflex = ARTERY_OF[left.labels] == "LCX"
    assert (ARTERY_OF_CODE[taught.pseudo_codes[circumflex]] == "LCX").mean() > 0.7
    assert (taught.whole[circumflex] > 0.5).mean() > 0.8
    assert taught.whole[left.catheter].mean() < 0.1


def test_thresholds_are_fitted_to_the_held_out_outlines(labeller, left):
    fitted = []
    for outline in (binary_dilation, binary_erosion):
        network, whole = (
            copy_with_extra_heads(labeller.model.image).eval(),
            outline(left.labels > 0),
        )
        sample = Sample.from_annotated_frame(
            AnnotatedFrame("1", left.angiogram, left.labels, whole)
        )
        fit_thresholds(network, [sample] * 10, lambda score, items: [score(items[0])] * len(items))
        fitted.append(network.thresholds["whole"].edge_share)
    assert fitted[0] < fitted[1]


def test_arcades_layout_is_read(arcade, left):
    case = next(read_cases(arcade))
    named = (left.labels > 0) & (left.labels != OTHER.label)
    np.testing.assert_array_equal(case.labels[named], left.labels[named])
    with pytest.raises(CoronaryMGMError, match="no labelled cases"):
        list(read_cases(arcade / "images"))


def test_a_patient_or_a_run_is_held_out_whole_or_not_at_all():
    rng = np.random.default_rng(0)
    frames = [gaussian_filter(rng.random((64, 64)), 1) for _ in range(20)]
    names = [f"nj_{n // 2}_{'LCA' if n % 2 else '2_RCA'}" for n in range(20)]
    sets = [
        [
            Sample.from_annotated_frame(
                AnnotatedFrame(name, Angiogram(x), np.ones(x.shape, np.uint8))
            )
            for name, x in items
        ]
        for items in (
            zip(names, frames, strict=True),
            [(str(n), x + 0.01) for n, x in enumerate(frames[:8])],
        )
    ]
    for seed in range(3):
        folds = assign_folds(sets, 0.5, 3, seed)
        assert 0 < (folds[:20] == HELD_OUT).sum() <= 10
        np.testing.assert_array_equal(folds[:20:2], folds[1:20:2])
        np.testing.assert_array_equal(folds[:8], folds[20:])


def test_stopping_and_resuming_changes_nothing(tmp_path):
    def train(name, deadline):
        torch.manual_seed(0)
        network = torch.nn.Sequential(
            torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout()
        )

        def compute_loss(rng, _step):
            return (network(torch.randn(2, 2, 5, 5)) - rng.random()).square().mean()

        fit_network(network, compute_loss, Schedule(tmp_path / name, 4, 0.01, deadline=deadline))
        return network.state_dict()

    for _ in range(3):
        with pytest.raises(DeadlineError):
            train("stopped", 0)
    torch.testing.assert_close(train("stopped", 0), train("straight", float("inf")), atol=0, rtol=0)


def test_train_resumes_and_its_model_labels(arcade, by_artery, lesions, tmp_path, capsys):
    levels = (level.state_dict().items() for level in build_resnet_levels())
    weights = {name: weight for level in levels for name, weight in level}
    save_file(weights | {"conv1.weight": torch.randn(64, 3, 7, 7)}, tmp_path / "resnet")
    command = ["train", *map(str, (arcade, by_artery, lesions)), f"--out={tmp_path}", *TINY]
    command += [
        f"--pretrained={tmp_path / 'resnet'}",
        "--folds=2",
        f"--unlabelled={lesions / 'images'}",
    ]
    assert main([*command, "--minutes=0"]) == 0
    assert "Time is up" in capsys.readouterr().out
    assert not (tmp_path / MODEL_NAME).exists()
    assert main([*command, "--seed=1"]) == 1
    assert "other cases or settings" in capsys.readouterr().err
    assert main(command) == 0
    assert (
        main(["evaluate", str(arcade), "--given-masks", f"--model={tmp_path}", f"--out={tmp_path}"])
        == 0
    )
    assert "LMA" in capsys.readouterr().out


def test_fine_tuning_on_corrected_results_starts_from_the_bundled_model(
    picture, tmp_path, labeller, capsys
):
    out = tmp_path / "tuned"
    assert main(["label", str(picture), "--out", str(picture.parent)]) == 0
    assert main(["train", str(picture.parent), "--out", str(out), "--fine-tune", *TINY]) == 0
    assert Model.load(out / MODEL_NAME).id != labeller.model.id
    assert main(["evaluate", str(picture.parent), f"--model={out}", f"--out={out}"]) == 0
    overall = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("all"))
    assert float(overall.split()[2]) > 0.7
    assert Image.open(out / "confusion.png").width > 500


def test_the_figures_of_a_worked_example():
    lines = [
        (BY_SYNTAX[name].label, 5, (20 * i + 20, 10), (20 * i + 20, 200))
        for i, name in enumerate(("6", "7", "8", "9"))
    ]
    result = draw_tubes(
        lines[0], (BY_SYNTAX["9"].label, *lines[1][1:]), lines[3]
    )  # 7 is misnamed, 8 missed
    scores = Scores()
    scores.add(AnnotatedFrame("", Angiogram(result), draw_tubes(*lines)), result)
    counts, expected = scores.confusion, {"five_accuracy": 0.5, "misnamed": 1 / 3, "dice": 6 / 7}
    assert {name: scores.metrics[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert counts[ARTERIES.index("LAD"), -1] == 1
    table = evaluation.compute_metrics(counts)
    assert table["LAD"] == pytest.approx({"ACC": 1 / 3, "PREC": 1, "REC": 1 / 3, "F1": 0.5})
    assert table["D"] == pytest.approx({"ACC": 1, "PREC": 0.5, "REC": 1, "F1": 2 / 3})
    assert table["all"]["ACC"] == 0.5
