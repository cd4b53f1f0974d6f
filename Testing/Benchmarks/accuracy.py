"""What each stage adds to the names, and how well the confidences are calibrated.

python -m Testing.Benchmarks.accuracy DATASET [--model PATH]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from skimage.morphology import skeletonize

from CoronaryMGMLib.anatomy import OTHER
from CoronaryMGMLib.graph.features import PROBABILITIES
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.pipeline.graph_extraction import FrameGraph, extract_frame_graph
from CoronaryMGMLib.pipeline.segmentation_stage import FrameRequest
from CoronaryMGMLib.training.calibration import are_trunks_correct, compute_node_codes
from CoronaryMGMLib.training.datasets import read_named_cases
from CoronaryMGMLib.training.partial_labels import ARTERY_LIKELIHOOD, LIKELIHOOD
from CoronaryMGMLib.training.scoring import Scores


def render_variants(matcher, frame_graph, maps, match_result, truth):
    """Each way of naming the same vessels, as a label map."""
    network_labels = np.zeros_like(truth)
    points = np.transpose(np.unravel_index(frame_graph.pixel_indices, truth.shape))
    network_labels.flat[frame_graph.pixel_indices] = (
        maps.sample_probabilities(frame_graph.grid.to_working(points)).argmax(1) + 1
    )
    codes = compute_node_codes(frame_graph, truth)
    by_node = {
        "Image network, averaged over each node": frame_graph.graph.descriptors[
            :, PROBABILITIES
        ].argmax(1)
        + 1,
        "Pairwise matching (m = 2)": matcher.match_graph(
            frame_graph.graph, m=2
        ).vote_probabilities.argmax(1),
        "MGM": match_result.vote_probabilities.argmax(1),
        "MGM with anatomical decoding, as shipped": match_result.labels,
        "True labels: the graph's ceiling": np.where(
            codes, LIKELIHOOD[codes].argmax(1) + 1, OTHER.label
        ),
    }
    return {"Image network alone": network_labels} | {
        name: frame_graph.render_label_map(x) for name, x in by_node.items()
    }


def score_segments(labelling, truth):
    """The confidence and the verdict of each named segment that lies on the annotation."""
    centreline = skeletonize(truth > 0)
    for summary in labelling.segments:
        true_codes = truth[centreline & (labelling.labels == summary.segment.label)]
        if summary.segment is not OTHER and len(true_codes) >= 10:
            yield (
                summary.confidence,
                (ARTERY_LIKELIHOOD[true_codes, summary.segment.label - 1] > 0).mean() > 0.5,
            )


def report_calibration(name, outcomes):
    confidence, is_correct = np.array(outcomes, float).T
    error = np.abs(
        np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - is_correct)
    ).sum()
    least_confident = np.argsort(confidence)[: -(-len(is_correct) // 4)]
    print(
        f"{name}: {len(is_correct)}, {(1 - is_correct).sum():.0f} wrong, "
        f"ECE {error / len(is_correct):.3f}, "
        f"{(1 - is_correct[least_confident]).sum():.0f} of the wrong in the most doubtful quarter"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="")
    arguments = parser.parse_args()
    labeller, scores, segments, trees = (
        Labeller(Options(model=arguments.model)),
        defaultdict(Scores),
        [],
        [],
    )
    for case in read_named_cases(arguments.dataset):
        (segmentation,) = labeller.namer.segmenter.segment_frames(
            [request := FrameRequest(case.angiogram)]
        )
        if isinstance(frame_graph := extract_frame_graph(request, segmentation), FrameGraph):
            match_result, labelling = (
                labeller.namer.matcher.match_graph(frame_graph.graph),
                labeller.label(case.angiogram),
            )
            for name, labels in render_variants(
                labeller.namer.matcher,
                frame_graph,
                segmentation.prediction.maps,
                match_result,
                case.labels,
            ).items():
                scores[name].add(case, labels)
            segments += score_segments(labelling, case.labels)
            trees.append(
                (labelling.trunk_confidence, are_trunks_correct(case.labels, labelling.labels))
            )
    metric_names = ("five_accuracy", "misnamed", "fair_accuracy", "trees_right")
    for name, variant_scores in scores.items():
        print(
            name,
            {
                key: round(value, 3)
                for key, value in variant_scores.metrics.items()
                if key in metric_names
            },
        )
    report_calibration("Segments", segments)
    report_calibration("Trees", trees)


if __name__ == "__main__":
    main()
