"""The 93 features of one region, written as their definitions read: with loops and sums."""

from collections import Counter
from math import exp, log2, sqrt

import numpy as np

DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
NEIGHBOUR_OFFSETS = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]


def shift_pixel(pixel, offset):
    return pixel[0] + offset[0], pixel[1] + offset[1]


def compute_entropy(probabilities):
    return -sum(p * log2(p) for p in probabilities if p > 0)


def marginalize(p, key):
    totals = Counter()
    for cell, probability in p.items():
        totals[key(*cell)] += probability
    return totals


def compute_variance(p):
    mean = sum(value * probability for value, probability in p.items())
    return sum((value - mean) ** 2 * probability for value, probability in p.items())


def compute_first_order(x, level):
    p10, p25, median, p75, p90 = np.percentile(x, [10, 25, 50, 75, 90])
    robust, off = x[(x >= p10) & (x <= p90)], x - x.mean()
    p = [count / len(x) for count in Counter(level.values()).values()]
    return {
        "Energy": sum(x**2), "TotalEnergy": sum(x**2),
        "Entropy": compute_entropy(p), "Minimum": min(x),
        "10Percentile": p10, "90Percentile": p90, "Maximum": max(x), "Mean": x.mean(),
        "Median": median, "InterquartileRange": p75 - p25, "Range": max(x) - min(x),
        "MeanAbsoluteDeviation": abs(off).mean(), "RootMeanSquared": sqrt((x**2).mean()),
        "RobustMeanAbsoluteDeviation": abs(robust - robust.mean()).mean(), "Variance": x.var(),
        "Skewness": (off**3).mean() / x.std() ** 3, "Kurtosis": (off**4).mean() / x.var() ** 2,
        "Uniformity": sum(probability**2 for probability in p),
    }  # fmt: skip


def compute_glcm(level, direction):
    pairs = [
        (i, level[shift_pixel(pixel, direction)])
        for pixel, i in level.items()
        if shift_pixel(pixel, direction) in level
    ]
    counts = Counter(pairs + [pair[::-1] for pair in pairs])
    p = {cell: count / (2 * len(pairs)) for cell, count in counts.items()}
    px, top = marginalize(p, lambda i, j: i), max(level.values())
    gaps, sums = marginalize(p, lambda i, j: abs(i - j)), marginalize(p, lambda i, j: i + j)

    def mean(f):
        return sum(f(i, j) * probability for (i, j), probability in p.items())

    mu, hx, hxy = mean(lambda i, j: i), compute_entropy(px.values()), compute_entropy(p.values())
    hxy1 = mean(lambda i, j: -log2(px[i] * px[j]))
    hxy2 = compute_entropy([a * b for a in px.values() for b in px.values()])
    q = [
        [sum(p.get((i, k), 0) * p.get((j, k), 0) / (px[i] * px[k]) for k in px) for j in px]
        for i in px
    ]
    return {
        "Autocorrelation": mean(lambda i, j: i * j), "JointAverage": mu,
        "ClusterProminence": mean(lambda i, j: (i + j - 2 * mu) ** 4),
        "ClusterShade": mean(lambda i, j: (i + j - 2 * mu) ** 3),
        "ClusterTendency": mean(lambda i, j: (i + j - 2 * mu) ** 2),
        "Contrast": mean(lambda i, j: (i - j) ** 2),
        "Correlation": (mean(lambda i, j: i * j) - mu**2) / compute_variance(px),
        "DifferenceAverage": mean(lambda i, j: abs(i - j)),
        "DifferenceEntropy": compute_entropy(gaps.values()),
        "DifferenceVariance": compute_variance(gaps),
        "JointEnergy": sum(probability**2 for probability in p.values()), "JointEntropy": hxy,
        "Imc1": (hxy - hxy1) / hx, "Imc2": sqrt(1 - exp(-2 * (hxy2 - hxy))),
        "Idm": mean(lambda i, j: 1 / (1 + (i - j) ** 2)),
        "Idmn": mean(lambda i, j: 1 / (1 + (i - j) ** 2 / top**2)),
        "Id": mean(lambda i, j: 1 / (1 + abs(i - j))),
        "Idn": mean(lambda i, j: 1 / (1 + abs(i - j) / top)),
        "InverseVariance": mean(lambda i, j: 1 / (i - j) ** 2 if i != j else 0),
        "MaximumProbability": max(p.values()), "SumAverage": mean(lambda i, j: i + j),
        "SumEntropy": compute_entropy(sums.values()), "SumSquares": compute_variance(px),
        "MCC": sqrt(sorted(np.linalg.eigvals(q).real)[-2]),
    }  # fmt: skip


def compute_size_features(entries, pixels):
    """`entries` has one (level, size) for each run, zone or pixel."""
    n = len(entries)
    p = {cell: count / n for cell, count in Counter(entries).items()}
    greys, sizes = marginalize(p, lambda i, j: i), marginalize(p, lambda i, j: j)
    features = {"Percentage": n / pixels, "Entropy": compute_entropy(p.values())}
    for name, marginal in (("GrayLevel", greys), ("Size", sizes)):
        features[f"{name}NonUniformity"] = (
            sum((n * probability) ** 2 for probability in marginal.values()) / n
        )
        features[f"{name}NonUniformityNormalized"] = features[f"{name}NonUniformity"] / n
        features[f"{name}Variance"] = compute_variance(marginal)
    for size, b in (("", 0), ("Small", -2), ("Large", 2)):
        for grey, a in (("", 0), ("LowGrayLevel", -2), ("HighGrayLevel", 2)):
            if a or b:
                features[f"{size}{grey}Emphasis"] = sum(i**a * j**b for i, j in entries) / n
    return features


def find_regions(level, moves):
    """The level and size of each set of equal pixels that `moves` connect."""
    remaining = dict(level)
    while remaining:
        pixel, grey = remaining.popitem()
        region = [pixel]
        for member in region:
            for move in moves:
                if remaining.get(shift_pixel(member, move)) == grey:
                    region.append(shift_pixel(member, move))
                    del remaining[region[-1]]
        yield grey, len(region)


def compute_ngtdm(level):
    n, s = len(level), Counter()
    for pixel, i in level.items():
        if neighbours := [
            level[shift_pixel(pixel, offset)]
            for offset in NEIGHBOUR_OFFSETS
            if shift_pixel(pixel, offset) in level
        ]:
            s[i] += abs(i - np.mean(neighbours))
    p = {i: count / n for i, count in Counter(level.values()).items()}
    pairs, ps = [(i, j) for i in p for j in p], sum(p[i] * s[i] for i in p)
    spread = sum(p[i] * p[j] * (i - j) ** 2 for i, j in pairs) / (len(p) * (len(p) - 1))
    return {
        "Coarseness": 1 / ps,
        "Contrast": spread * s.total() / n,
        "Busyness": ps / sum(abs(i * p[i] - j * p[j]) for i, j in pairs),
        "Complexity": sum(
            abs(i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j]) for i, j in pairs
        )
        / n,
        "Strength": sum((p[i] + p[j]) * (i - j) ** 2 for i, j in pairs) / s.total(),
    }


def compute_all_features(image, mask):
    x = image[mask]
    level = {
        tuple(pixel): int(image[tuple(pixel)] // 25 - x.min() // 25) + 1
        for pixel in np.argwhere(mask)
    }

    def average_tables(tables):
        return {name: np.mean([table[name] for table in tables]) for name in tables[0]}

    dependence = [
        (i, 1 + sum(level.get(shift_pixel(pixel, offset)) == i for offset in NEIGHBOUR_OFFSETS))
        for pixel, i in level.items()
    ]
    runs = [list(find_regions(level, [(r, c), (-r, -c)])) for r, c in DIRECTIONS]
    classes = {
        "firstorder": compute_first_order(x, level),
        "glcm": average_tables([compute_glcm(level, direction) for direction in DIRECTIONS]),
        "glrlm": average_tables([compute_size_features(entries, len(x)) for entries in runs]),
        "glszm": compute_size_features(list(find_regions(level, NEIGHBOUR_OFFSETS)), len(x)),
        "gldm": compute_size_features(dependence, len(x)),
        "ngtdm": compute_ngtdm(level),
    }
    del classes["gldm"]["Percentage"], classes["gldm"]["GrayLevelNonUniformityNormalized"]
    return {
        f"{feature_class}_{name}": value
        for feature_class, table in classes.items()
        for name, value in table.items()
    }
