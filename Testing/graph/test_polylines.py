from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter1d

from CoronaryMGMLib.graph.polylines import Polylines


@given(
    st.lists(st.integers(1, 20), min_size=1, max_size=5), st.sampled_from(["nearest", "reflect"])
)
def test_batched_operations_equal_those_on_each_line(sizes, mode):
    paths = [np.random.default_rng(size).random((size, 3)) for size in sizes]
    lines, smooth = Polylines(paths), partial(uniform_filter1d, size=9, axis=0)
    actual = lines.split(lines.apply_filter(smooth, lines.points, 4, mode))
    for filtered, path in zip(actual, paths, strict=True):
        np.testing.assert_allclose(filtered, smooth(path, mode=mode))
    np.testing.assert_allclose(lines.compute_means(lines.points), [path.mean(0) for path in paths])
