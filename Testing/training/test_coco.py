import json

import pytest
from PIL import Image

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.training.datasets import read_cases


@pytest.mark.parametrize("value", [float("inf"), float("nan"), -1e9])
def test_a_wild_polygon_point_is_refused(tmp_path, value):
    for directory in ("images", "annotations"):
        (tmp_path / directory).mkdir()
    Image.new("L", (64, 64)).save(tmp_path / "images/1.png")
    coco = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "categories": [{"id": 5, "name": "5"}],
        "annotations": [
            {"image_id": 1, "category_id": 5, "segmentation": [[value, 1, 9, 1, 9, 9]]}
        ],
    }
    (tmp_path / "annotations/a.json").write_text(json.dumps(coco))
    with pytest.raises(CoronaryMGMError, match="far outside the frame"):
        list(read_cases(tmp_path))


def write_set(
    root,
    annotations,
    image,
    file_name,
    name="7",
    size=(64, 64),
    polygon=(8, 8, 40, 8, 40, 24, 8, 24),
):
    for path in (root / annotations, root / image):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (64, 64)).save(root / image)
    (root / annotations).with_name("._junk.json").write_bytes(b"\0\5\26\7")
    shapes = ([list(polygon), []], [], [[]])
    coco = {
        "images": [{"id": "1", "file_name": file_name, "height": size[0], "width": size[1]}],
        "categories": [{"id": 0, "name": "a parent of all"}, {"id": 5, "name": name}],
        "annotations": [{"image_id": 1, "category_id": "5", "segmentation": x} for x in shapes],
    }
    (root / annotations).write_text(json.dumps(coco), "utf-8-sig")


@pytest.mark.parametrize(
    "layout",
    [
        ("annotations/instances_{}.json", "images/{}/a.png", "a.png"),  # CVAT
        ("{}/result.json", "{}/images/a b.png", "C:\\upload\\images\\a%20b.png"),  # Label Studio
        ("{}/_annotations.coco.json", "{}/a.png", "a.png"),  # Roboflow
    ],
)
def test_each_tools_layout_gives_every_file(tmp_path, layout):
    for subset, name in (("one", "LM"), ("two", "Other"), ("three", "Left main (5)")):
        write_set(tmp_path, *(pattern.replace("{}", subset) for pattern in layout), name)
    actual = [
        (int(case.labels.max()), int((case.labels > 0).sum())) for case in read_cases(tmp_path)
    ]
    assert sorted(actual) == [(5, 512), (5, 512), (26, 512)]


def test_polygons_for_another_size_are_scaled_or_refused(tmp_path):
    write_set(tmp_path, "a.json", "a.png", "a.png", size=(128, 128))
    assert (next(read_cases(tmp_path)).labels > 0).sum() == 128
    write_set(tmp_path, "a.json", "a.png", "a.png", size=(128, 100))
    with pytest.raises(CoronaryMGMError, match="is for 100 x 128 pixels"):
        next(read_cases(tmp_path))


def test_an_accent_may_be_spelt_as_macos_does(tmp_path):
    write_set(tmp_path, "a.json", "e\u0301.png", "\u00e9.png")
    assert (next(read_cases(tmp_path)).labels > 0).sum() == 512


def test_an_unknown_name_gets_examples(tmp_path):
    write_set(tmp_path, "a.json", "a.png", "a.png", "widowmaker")
    with pytest.raises(CoronaryMGMError, match=r"'widowmaker' is not .* 'mLAD'"):
        next(read_cases(tmp_path))
