"""93 radiomic features of every region of a frame at once.

The definitions are PyRadiomics' defaults in 2D (van Griethuysen et al., 2017): bins of 25 grey
values counted from each region's lowest, distance 1, and the mean over four directions.
"""

from __future__ import annotations

import numpy as np
from scipy.special import entr
from skimage.measure import label

BIN_WIDTH = 25
_LEVELS = 255 // BIN_WIDTH + 1
_GREY = np.arange(1.0, _LEVELS + 1)
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
_SIZE_NAMES = (
    "SmallEmphasis", "LargeEmphasis", "GrayLevelNonUniformity", "GrayLevelNonUniformityNormalized",
    "SizeNonUniformity", "SizeNonUniformityNormalized", "Percentage", "GrayLevelVariance",
    "SizeVariance", "Entropy", "LowGrayLevelEmphasis", "HighGrayLevelEmphasis",
    "SmallLowGrayLevelEmphasis", "SmallHighGrayLevelEmphasis", "LargeLowGrayLevelEmphasis",
    "LargeHighGrayLevelEmphasis",
)  # fmt: skip

Features = dict[str, np.ndarray]


def compute_radiomic_features(
    image: np.ndarray, regions: np.ndarray, region_count: int
) -> Features:
    """One value per region for each feature. Empty regions get zeros.

    `image` runs from 0 to 255. `regions` numbers the regions from 1 to `region_count`.
    """
    pixels = _RegionPixels(image, regions)
    classes = {
        "firstorder": _compute_first_order(pixels),
        "glcm": _compute_glcm(pixels),
        "glrlm": _compute_glrlm(pixels),
        "glszm": _compute_glszm(pixels),
        "gldm": _compute_gldm(pixels),
        "ngtdm": _compute_ngtdm(pixels),
    }
    features = {
        f"{class_name}_{name}": value
        for class_name, values in classes.items()
        for name, value in values.items()
    }
    table = np.zeros((len(features), region_count))
    table[:, pixels.present - 1] = list(features.values())
    return dict(zip(features, table, strict=True))


class _RegionPixels:
    """The pixels of all regions, sorted by region and then by value."""

    def __init__(self, image: np.ndarray, regions: np.ndarray) -> None:
        rows, columns = regions.nonzero()
        order = np.lexsort((image[rows, columns], regions[rows, columns]))
        rows, columns = rows[order], columns[order]
        self.values = image[rows, columns].astype(float)
        self.present, self.first_indices, self.region, self.sizes = np.unique(
            regions[rows, columns], return_index=True, return_inverse=True, return_counts=True
        )
        bins = (self.values // BIN_WIDTH).astype(int)
        self.level = bins - bins[self.first_indices][self.region]  # from 0
        self.code = self.region * _LEVELS + self.level
        self.rows, self.columns = rows - rows.min() + 1, columns - columns.min() + 1
        self.codes = np.full((self.rows.max() + 2, self.columns.max() + 2), -1, np.int32)
        self.codes[self.rows, self.columns] = self.code
        steps = np.array([*_DIRECTIONS, *np.negative(_DIRECTIONS)])
        neighbour_levels = (
            self.codes[self.rows + steps[:, :1], self.columns + steps[:, 1:]]
            - self.region * _LEVELS
        )
        # (8, pixels): each neighbour's level, or -1 if it is outside the pixel's region
        self.neighbours = np.where(
            (neighbour_levels >= 0) & (neighbour_levels < _LEVELS), neighbour_levels, -1
        )

    def sum_per_level(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.code, weights, len(self.sizes) * _LEVELS).reshape(-1, _LEVELS)

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.first_indices, dtype=float) / self.sizes

    def compute_percentile(self, percent: float) -> np.ndarray:
        indices = self.first_indices + (self.sizes - 1) * percent / 100
        return np.interp(indices, np.arange(len(self.values)), self.values)


def _divide_safely(
    numerator: np.ndarray, denominator: np.ndarray, default: float = 0
) -> np.ndarray:
    defined = np.abs(denominator) > 1e-12
    return np.where(defined, numerator / np.where(defined, denominator, 1), default)


def _compute_entropy(probabilities: np.ndarray, axis: int | tuple[int, ...] = -1) -> np.ndarray:
    return np.asarray(entr(probabilities).sum(axis) / np.log(2))


def _compute_variance(probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray((probabilities * (values - (probabilities @ values)[..., None]) ** 2).sum(-1))


def _compute_first_order(pixels: _RegionPixels) -> Features:
    x, average, region = pixels.values, pixels.compute_mean, pixels.region
    low, p10, p25, median, p75, p90, high = map(
        pixels.compute_percentile, (0, 10, 25, 50, 75, 90, 100)
    )
    mean, power = average(x), average(x * x)
    deviation = x - mean[region]
    square = deviation * deviation
    variance = average(square)
    robust = (x >= p10[region]) & (x <= p90[region])
    robust_mean = _divide_safely(average(x * robust), average(robust))
    histogram = pixels.sum_per_level() / pixels.sizes[:, None]
    return {
        "Energy": power * pixels.sizes,
        "TotalEnergy": power * pixels.sizes,  # a working pixel has unit area
        "Entropy": _compute_entropy(histogram),
        "Minimum": low,
        "10Percentile": p10,
        "90Percentile": p90,
        "Maximum": high,
        "Mean": mean,
        "Median": median,
        "InterquartileRange": p75 - p25,
        "Range": high - low,
        "MeanAbsoluteDeviation": average(np.abs(deviation)),
        "RobustMeanAbsoluteDeviation": _divide_safely(
            average(np.abs(x - robust_mean[region]) * robust), average(robust)
        ),
        "RootMeanSquared": np.sqrt(power),
        "Skewness": _divide_safely(average(square * deviation), variance**1.5),
        "Kurtosis": _divide_safely(average(square * square), variance**2),
        "Variance": variance,
        "Uniformity": (histogram**2).sum(1),
    }


def _compute_glcm(pixels: _RegionPixels) -> Features:
    shape = (4, len(pixels.sizes), _LEVELS, _LEVELS)
    direction, pixel = (pixels.neighbours[:4] >= 0).nonzero()
    cells = np.ravel_multi_index(
        (direction, pixels.region[pixel], pixels.level[pixel], pixels.neighbours[direction, pixel]),
        shape,
    )
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    totals = 2 * counts.sum((2, 3))
    p = _divide_safely(
        counts + counts.swapaxes(2, 3), totals[..., None, None]
    )  # (direction, region, i, j)
    i, j = _GREY[:, None], _GREY
    gaps, sums = _GREY - 1, np.arange(2.0, 2 * _LEVELS + 1)
    p_gap = np.tensordot(p, np.abs(i - j)[..., None] == gaps)
    p_sum = np.tensordot(p, (i + j)[..., None] == sums)
    marginal = p.sum(3)
    mean, variance, product = (
        marginal @ _GREY,
        _compute_variance(marginal, _GREY),
        np.tensordot(p, i * j),
    )
    spread = sums - 2 * mean[..., None]
    joint, single = _compute_entropy(p, (2, 3)), _compute_entropy(marginal)
    information = np.maximum(2 * single - joint, 0)
    max_level = pixels.level[pixels.first_indices + pixels.sizes - 1][:, None] + 1
    balanced = _divide_safely(p, np.sqrt(marginal[..., None] * marginal[..., None, :]))
    by_direction = {
        "Autocorrelation": product,
        "JointAverage": mean,
        "ClusterProminence": (p_sum * spread**4).sum(2),
        "ClusterShade": (p_sum * spread**3).sum(2),
        "ClusterTendency": (p_sum * spread**2).sum(2),
        "Contrast": p_gap @ gaps**2,
        "Correlation": _divide_safely(product - mean**2, variance, 1),
        "DifferenceAverage": p_gap @ gaps,
        "DifferenceEntropy": _compute_entropy(p_gap),
        "DifferenceVariance": _compute_variance(p_gap, gaps),
        "JointEnergy": (p**2).sum((2, 3)),
        "JointEntropy": joint,
        "Imc1": _divide_safely(-information, single),
        "Imc2": np.sqrt(1 - np.exp(-2 * information)),
        "Idm": p_gap @ (1 / (1 + gaps**2)),
        "Idmn": (p_gap / (1 + (gaps / max_level) ** 2)).sum(2),
        "Id": p_gap @ (1 / (1 + gaps)),
        "Idn": (p_gap / (1 + gaps / max_level)).sum(2),
        "InverseVariance": p_gap[..., 1:] @ gaps[1:] ** -2,
        "MaximumProbability": p.max((2, 3)),
        "SumAverage": p_sum @ sums,
        "SumEntropy": _compute_entropy(p_sum),
        "SumSquares": variance,
        # The root of Q's second eigenvalue. Q is similar to the square of `balanced`.
        "MCC": np.where(
            variance > 1e-12, np.sort(np.abs(np.linalg.eigvalsh(balanced)))[..., -2], 1
        ),
    }
    used = totals > 0
    return {
        name: _divide_safely((value * used).sum(0), used.sum(0))
        for name, value in by_direction.items()
    }


def _compute_size_features(
    pixels: _RegionPixels, codes: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The 16 features of a level-by-size matrix, from each run's or zone's code and size."""
    distinct, column = np.unique(sizes, return_inverse=True)
    shape = (len(pixels.sizes), _LEVELS, len(distinct))
    counts = np.bincount(codes * len(distinct) + column, minlength=np.prod(shape)).reshape(shape)
    total = counts.sum((1, 2))
    p = counts / total[:, None, None]
    by_grey, by_size = p.sum(2), p.sum(1)
    high, large = _GREY**2, distinct.astype(float) ** 2
    low, small = 1 / high, 1 / large
    grey_energy, size_energy = (by_grey**2).sum(1), (by_size**2).sum(1)
    return np.array([
        by_size @ small, by_size @ large, grey_energy * total, grey_energy,
        size_energy * total, size_energy, total / pixels.sizes,
        _compute_variance(by_grey, _GREY), _compute_variance(by_size, distinct),
        _compute_entropy(p, (1, 2)), by_grey @ low, by_grey @ high,
        p @ small @ low, p @ small @ high, p @ large @ low, p @ large @ high,
    ])  # fmt: skip


def _compute_glrlm(pixels: _RegionPixels) -> Features:
    tables = []
    for direction, (down, across) in enumerate(_DIRECTIONS):
        line = pixels.rows * across - pixels.columns * down
        position = line * sum(pixels.codes.shape) + (pixels.rows if down else pixels.columns)
        starts, ends = (
            np.flatnonzero(pixels.neighbours[side] != pixels.level)
            for side in (direction + 4, direction)
        )
        starts = starts[position[starts].argsort()]
        tables.append(
            _compute_size_features(
                pixels, pixels.code[starts], np.sort(position[ends]) - position[starts] + 1
            )
        )
    return dict(zip(_SIZE_NAMES, np.mean(tables, 0), strict=True))


def _compute_glszm(pixels: _RegionPixels) -> Features:
    zones = label(pixels.codes, background=-1, connectivity=2)[pixels.rows, pixels.columns]
    _, first_indices, sizes = np.unique(zones, return_index=True, return_counts=True)
    return dict(
        zip(
            _SIZE_NAMES,
            _compute_size_features(pixels, pixels.code[first_indices], sizes),
            strict=True,
        )
    )


def _compute_gldm(pixels: _RegionPixels) -> Features:
    sizes = 1 + (pixels.neighbours == pixels.level).sum(0)
    features = dict(
        zip(_SIZE_NAMES, _compute_size_features(pixels, pixels.code, sizes), strict=True)
    )
    del features["Percentage"], features["GrayLevelNonUniformityNormalized"]  # always 1; Uniformity
    return features


def _compute_ngtdm(pixels: _RegionPixels) -> Features:
    neighbour_count = (pixels.neighbours >= 0).sum(0)
    neighbour_mean = _divide_safely(pixels.neighbours.clip(0).sum(0), neighbour_count)
    s = pixels.sum_per_level(np.abs(pixels.level - neighbour_mean) * (neighbour_count > 0))
    p = pixels.sum_per_level() / pixels.sizes[:, None]
    levels = (p > 0).sum(1)
    is_pair_present = (p > 0)[:, :, None] & (p > 0)[:, None]
    gap = np.abs(_GREY[:, None] - _GREY)

    def sum_over_pairs(terms: np.ndarray) -> np.ndarray:
        return np.asarray((terms * is_pair_present).sum((1, 2)))

    ps, ip = p * s, p * _GREY
    pair_probability = p[:, :, None] + p[:, None]
    return {
        "Coarseness": _divide_safely(np.ones(len(p)), ps.sum(1), 1e6),
        "Contrast": _divide_safely(
            sum_over_pairs(p[:, :, None] * p[:, None] * gap**2), levels * (levels - 1)
        )
        * s.sum(1)
        / pixels.sizes,
        "Busyness": _divide_safely(ps.sum(1), sum_over_pairs(np.abs(ip[:, :, None] - ip[:, None]))),
        "Complexity": sum_over_pairs(
            gap * _divide_safely(ps[:, :, None] + ps[:, None], pair_probability)
        )
        / pixels.sizes,
        "Strength": _divide_safely(sum_over_pairs(pair_probability * gap**2), s.sum(1)),
    }
