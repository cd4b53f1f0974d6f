"""`coronary-mgm evaluate`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

import numpy as np

from ..errors import CoronaryMGMError, NoTreeError
from ..options import Options
from ..pipeline.model_cache import get_cached_labeller
from ..results.labelling import Labelling
from ..storage.atomic import atomic_output_path
from ..storage.result_files import read_document, read_labelling
from ..training import evaluation
from ..training.datasets import AnnotatedFrame, read_cases
from ..training.scoring import Scores


def _get_labelling(case: AnnotatedFrame, arguments: Namespace) -> Labelling | None:
    if arguments.results:
        document = read_document(arguments.results, case.name)
        return read_labelling(arguments.results, case.name, document) if document else None
    with suppress(NoTreeError):
        mask = case.labels > 0 if arguments.given_masks else None
        return get_cached_labeller(Options.from_arguments(arguments)).label(case.angiogram, mask)
    return None


def run(arguments: Namespace) -> int:
    scores, count, missing = Scores(), 0, 0
    for case in read_cases(arguments.dataset):
        if case.labels.any() or not arguments.given_masks:
            result = _get_labelling(case, arguments)
            scores.add(
                case,
                *((result.labels, result.lesions) if result else (np.zeros_like(case.labels), ())),
            )
            count, missing = count + 1, missing + (not result)
    if count == missing:
        raise CoronaryMGMError(f"{arguments.dataset}: no case has both an annotation and a result")
    if scores.confusion.any():
        print(evaluation.format_metrics(scores.confusion), end="\n\n")
    print(f"{count} frames, of which {missing} have no result")
    for name, value in scores.metrics.items():
        print(f"{name:<18}{value:.3f}")
    if scores.confusion.any():
        with atomic_output_path(arguments.out / "confusion.png") as temporary_path:
            evaluation.draw_confusion(scores.confusion).save(temporary_path)
        print(f"Drew {arguments.out / 'confusion.png'}")
    return 0
