import os
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.phantom import LEFT_VIEWS, make_sample_phantom
from CoronaryMGMLib.phantom.beating import beating_phantom
from CoronaryMGMLib.phantom.hard_negatives import make_precontrast_frame
from CoronaryMGMLib.phantom.narrowed import make_narrowed_vessel, narrow_tube
from CoronaryMGMLib.phantom.projection import Camera, render_frame
from CoronaryMGMLib.phantom.tree import grow_tree
from CoronaryMGMLib.pipeline import Labeller, orientation

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the user's own templates."""
    monkeypatch.setenv("CORONARY_MGM_HOME", str(tmp_path / "höme folder"))


@pytest.fixture(scope="session", autouse=True)
def cached_network_outputs():
    """Most tests label the same few phantoms, so one network runs once on each."""
    run_batch, cache = orientation.run_batch, {}

    def run_batch_cached(network, frames, *options):
        weights = network.name_head.weight.detach()
        if not (weights.is_cpu and torch.empty(0).is_cpu):
            return run_batch(network, frames, *options)
        pixels = [(x.shape, sha256(x.tobytes()).digest()) for x in (weights.numpy(), *frames)]
        key = repr((pixels, network.thresholds, options))
        cache[key] = cache.pop(key, None) or run_batch(network, frames, *options)
        if len(cache) > 100:
            del cache[next(iter(cache))]
        return cache[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(orientation, "run_batch", run_batch_cached)
        yield


@pytest.fixture(scope="session")
def data():
    if not (directory := os.environ.get("CORONARY_MGM_DATA")) or not Path(directory).is_dir():
        pytest.skip("CORONARY_MGM_DATA does not name the directory of real angiograms")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def left():
    return make_sample_phantom("left")


@pytest.fixture(scope="session")
def right():
    return make_sample_phantom("right")


@pytest.fixture(scope="session")
def labeller():
    return Labeller(Options(device="cpu"))


@pytest.fixture(scope="session")
def labelling(labeller, left):
    return labeller.label(left.angiogram)


@pytest.fixture
def picture(tmp_path, left):
    path = tmp_path / "in" / "case.png"
    path.parent.mkdir()
    Image.fromarray(left.angiogram.pixels).save(path)
    return path


@pytest.fixture(scope="session")
def beating():
    """Two frames before the contrast, then five with it."""
    empty = make_precontrast_frame(0, "left", LEFT_VIEWS[0])
    return np.array(
        [empty, empty, *(phantom.angiogram.pixels for phantom in beating_phantom(0, 5))]
    )


@pytest.fixture(scope="session")
def stenosed():
    """A vessel of 3.5 mm, narrowed by 60 %, at 0.25 mm a pixel."""
    return make_narrowed_vessel(3, 3.5, 60, 0.25, chest=False)


@pytest.fixture(scope="session")
def small(beating):
    """Three filled frames, at a size that is quick to write and to draw."""
    return np.array([Image.fromarray(frame).reduce(2) for frame in beating[2:5]])


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0"])
def released(request, tmp_path):
    """A directory with what that release stored: see releases/write.py."""
    shutil.unpack_archive(
        Path(__file__).parent / "releases" / f"{request.param}.tar.xz", tmp_path / "old"
    )
    return tmp_path / "old"


@pytest.fixture(scope="session")
def narrowed_tree():
    """The pixels of a left tree whose LAD is narrowed by 65 %."""
    rng = np.random.default_rng(0)
    tubes = [
        narrow_tube(tube, 0.15, 65, 10) if BY_SYNTAX["7"].label in tube.labels else tube
        for tube in grow_tree("left", rng)
    ]
    return render_frame(
        tubes, Camera.from_tubes(tubes, LEFT_VIEWS[0], 512, rng), rng
    ).angiogram.pixels
