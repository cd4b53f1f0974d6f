"""How often names flip between frames, labelled one by one and labelled together.

python -m Testing.Benchmarks.cine [DICOM RUN...]

A stretch of vessel flips if its commonest SYNTAX name differs in consecutive frames. A phantom's
stretches are its true segments, followed exactly. A real run's are its graph's nodes, followed by
optical flow, which the product does not use. Stretches count by their length.
"""

import sys
from itertools import pairwise

import numpy as np
from scipy.ndimage import map_coordinates
from skimage.registration import optical_flow_ilk
from skimage.segmentation import expand_labels

from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.imaging.grid import resize_plane
from CoronaryMGMLib.phantom import LEFT_VIEWS, RIGHT_VIEWS
from CoronaryMGMLib.phantom.beating import beating_phantom
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.reading import open_cine
from Testing.helpers import label_all_frames


def measure_flip_rates(labeller, cine, track):
    """Return the fraction that flips, with the frames labelled separately and together.

    `track` gives the same points in two frames, and the stretch that each belongs to.
    """
    pairs = [(cine.read(x.frame), x) for x in label_all_frames(labeller, cine)]
    alone = [labeller.label(angiogram, result.labels > 0) for angiogram, result in pairs]
    tracks, flip_rates = [track(*pair) for pair in pairwise(pairs)], []
    for results in (alone, [labelling for _, labelling in pairs]):
        maps, flipped = [expand_labels(result.labels, 2) for result in results], []
        for map_pair, (*points, stretches) in zip(pairwise(maps), tracks, strict=True):
            names = np.array(
                [map_coordinates(m, p.T, order=0) for m, p in zip(map_pair, points, strict=True)]
            )
            for stretch in np.unique(stretches[names.all(0)]):
                before, after = names[:, names.all(0) & (stretches == stretch)]
                flipped += [np.bincount(before).argmax() != np.bincount(after).argmax()] * len(
                    before
                )
        flip_rates.append(np.mean(flipped))
    return flip_rates


def measure_phantom_flip_rates(labeller, seed, count=26):
    side, views = ("left", LEFT_VIEWS) if seed % 4 < 3 else ("right", RIGHT_VIEWS)
    frames = list(beating_phantom(seed, count, side, views[seed % len(views)]))

    def track(*frame_pair):
        traces = [
            [t for t in frames[a.frame].traces if t.tube.kind == "artery"] for a, _ in frame_pair
        ]
        points = [
            np.concatenate([trace.points for trace in frame_traces]) for frame_traces in traces
        ]
        return *points, np.concatenate([trace.tube.labels for trace in traces[0]])

    return measure_flip_rates(labeller, Cine(count, lambda number: frames[number].angiogram), track)


def track_by_optical_flow(*frame_pair):
    shape = frame_pair[0][0].pixels.shape
    half = [
        resize_plane(np.log(a.pixels + 10.0), (shape[0] // 2, shape[1] // 2)) for a, _ in frame_pair
    ]
    lines = [node.points for node in frame_pair[0][1].nodes]
    points, flow = np.concatenate(lines), optical_flow_ilk(*half, radius=9, num_warp=5)
    displacements = 2 * np.transpose(
        [map_coordinates(part, points.T / 2, order=1) for part in flow]
    )
    return points, points + displacements, np.repeat(np.arange(len(lines)), [*map(len, lines)])


def main(*paths):
    labeller = Labeller()
    results = {
        path: measure_flip_rates(labeller, open_cine(path), track_by_optical_flow) for path in paths
    }
    results["8 phantoms"] = np.mean(
        [measure_phantom_flip_rates(labeller, seed) for seed in range(100, 108)], 0
    )
    for name, (alone, together) in results.items():
        print(f"{name}: {alone:.4f} alone, {together:.4f} together, ratio {together / alone:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
