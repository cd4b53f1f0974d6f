"""`coronary-mgm templates build`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import nullcontext, suppress
from pathlib import Path

from ..angiogram import Angiogram
from ..errors import CoronaryMGMError
from ..matching.library import Library, lock_library
from ..model import Model, compute_network_id
from ..options import Options
from ..pipeline.templates import decode_template_image, load_libraries, make_template
from ..resources import get_user_library_path
from ..segmentation.network import VesselNetwork
from ..tensors import select_device
from ..training.datasets import AnnotatedFrame, read_named_cases
from ..training.graphs import infer_segment_labels
from ..training.matcher_fine_tuning import fine_tune_matcher
from ..training.samples import Sample


def _read_case_ids(path: Path) -> set[str]:
    """Return the template ids at `path`. Raise if it is not a library that this command built."""
    if not path.exists():
        return set()
    with suppress(CoronaryMGMError):
        templates = Library.load(path).templates
        if (
            all(template.is_user_template for template in templates)
            and path.resolve() != get_user_library_path().resolve()
        ):
            return {template.id for template in templates}
    raise CoronaryMGMError(
        f"{path} exists, and is not a library that this command built; choose another path"
    )


def _renew_descriptors(path: Path, network: VesselNetwork) -> tuple[Library, list[Sample]]:
    library = load_libraries([path], network)
    frames = (
        decode_template_image(template)
        for template in library.templates
        if template.is_user_template
    )
    return library, [
        Sample.from_annotated_frame(AnnotatedFrame("", Angiogram(frame), labels))
        for frame, labels in frames
    ]


def _build_library(dataset_directory: Path, network: VesselNetwork) -> tuple[Library, list[Sample]]:
    templates, samples = {}, {}
    for case in read_named_cases(dataset_directory):
        template = make_template(
            network, case.angiogram, labels := infer_segment_labels(case, network)
        )
        templates[template.id] = template
        samples[template.id] = Sample.from_annotated_frame(
            AnnotatedFrame("", case.angiogram, labels)
        )
    return Library(tuple(templates.values()), compute_network_id(network)), [*samples.values()]


def run(arguments: Namespace) -> int:
    """A library is replaced only by one that holds all its cases."""
    dataset, out = arguments.dataset, arguments.out
    in_place = dataset.is_file() and out.exists() and out.samefile(dataset)
    existing_ids = set() if in_place else _read_case_ids(out)
    model = Model.load(Options(model=arguments.model).model_path, select_device(arguments.device))
    with lock_library(out) if in_place else nullcontext():
        library, samples = (_renew_descriptors if dataset.is_file() else _build_library)(
            dataset, model.image
        )
        if missing_ids := existing_ids - {template.id for template in library.templates}:
            raise CoronaryMGMError(
                f"{out} holds {len(missing_ids)} cases that {dataset} lacks; choose another path"
            )
        fine_tune_matcher(library, samples, model).save(out)
    print(f"Wrote {len(library.templates)} templates to {out}")
    return 0
