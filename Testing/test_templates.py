import io
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.matching.library import Library
from CoronaryMGMLib.matching.matcher import Matcher
from CoronaryMGMLib.model import compute_network_id
from CoronaryMGMLib.pipeline.templates import load_libraries, make_template
from CoronaryMGMLib.resources import BUNDLED_TEMPLATES
from CoronaryMGMLib.storage.arrays import read_arrays, write_arrays
from Testing.helpers import compute_labelled_fraction


def test_a_template_hides_burnt_in_text_and_exact_angles(labeller, left):
    image = Image.fromarray(left.angiogram.pixels)
    ImageDraw.Draw(image).text((8, 4), "SECRET NAME 1902", 255, font_size=20)
    angiogram = replace(left.angiogram, pixels=np.array(image), view=View(-23.7, 31.2))
    template = make_template(labeller.model.image, angiogram, left.labels)
    stored = np.array(Image.open(io.BytesIO(template.image_png))).astype(int)
    assert np.abs(np.diff(stored[:30, :200, 0])).max() <= 3
    np.testing.assert_array_equal(stored[..., 1], left.labels)
    assert template.view == View(-25, 30)


def test_a_users_library_outlives_its_model(labeller, left, tmp_path, monkeypatch):
    template = make_template(labeller.model.image, left.angiogram, left.labels)
    stale_graph = replace(
        template.graph, descriptors=np.zeros((len(template.graph.labels), 7), np.float16)
    )
    Library((replace(template, graph=stale_graph),), "an older network").save(tmp_path / "old")
    library = load_libraries([tmp_path / "old"], labeller.model.image)
    monkeypatch.setattr(
        labeller.namer, "matcher", Matcher(labeller.model.matcher, library.templates)
    )
    labels = labeller.label(left.angiogram).labels
    assert (
        min(
            compute_labelled_fraction(labels, left.labels, artery)
            for artery in ("LMA", "LAD", "LCX")
        )
        > 0.6
    )


def test_the_bundled_library_refuses_another_model(labeller):
    other = deepcopy(labeller.model.image)
    other.name_head.bias.data += 1
    assert compute_network_id(other) != labeller.library.network_id
    with pytest.raises(CoronaryMGMError, match="belongs to another model"):
        load_libraries([BUNDLED_TEMPLATES], other)


def test_a_later_format_is_refused(tmp_path):
    write_arrays(tmp_path / "new", "model", 2, {"a": np.zeros(1)}, {})
    with pytest.raises(CoronaryMGMError, match="later CoronaryMGM"):
        read_arrays(tmp_path / "new", "model", 1)
