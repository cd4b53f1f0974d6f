"""The stages of a training: teachers, pseudo-labels, students, matcher and calibration."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ..errors import CoronaryMGMError
from ..graph.features import PAPER_WIDTH, PROBABILITIES, RADIOMICS, TRAJECTORY
from ..matching.library import Library, Template
from ..matching.network import MatcherShape, MatchNetwork
from ..measuring.lesion_score import LesionScore
from ..model import Model, compute_network_id
from ..pipeline.templates import compute_template_id
from ..resources import MODEL_NAME, TEMPLATES_NAME
from ..segmentation.network import NetworkShape, VesselNetwork, fuse_batch_norm
from ..storage.arrays import compute_digest, read_arrays, write_arrays
from .arrays import TrainingArrays
from .batches import BatchSampler
from .calibration import build_trials, calibrate_matcher, fit_thresholds
from .checkpoints import CheckpointDirectory, Chunk
from .datasets import map_cases, read_unlabelled_frames
from .graphs import build_queries, build_templates, select_library_templates
from .lesion_calibration import calibrate_lesion_score
from .loop import Schedule, create_rng
from .matcher import standardise_descriptors, train_matcher
from .pretrained import (
    STUDENT_ENCODERS,
    TEACHER_ENCODERS,
    copy_with_extra_heads,
    create_pretrained_network,
    identify_encoder,
)
from .pseudo_labels import PseudoLabels, compute_pseudo_labels, predict_ensemble
from .samples import HELD_OUT, Sample, assign_folds, narrow_sample
from .segmenter import STUDENT_SIDES, TEACHER_SIDES, train_segmenter
from .settings import Recipe
from .synthetic import render_healthy_phantoms, render_patient_phantoms, render_treeless_images
from .workers import WorkerPool

_HELD_OUT_FRACTION = 0.12
_GROUP_SIZE = 9
_IMAGE_RATE, _MATCHER_RATE, _FINE_TUNING_RATE_FACTOR = 1.5e-3, 2e-3, 1 / 8
_LIBRARY_COUNTS = {"annotated": 300, "model-labelled": 300, "phantom": 30}
_NAMED_PHANTOM_STRIDE = 12
_PSEUDO_LABELS_FORMAT = ("set of pseudo-labels", 2)


class Training:
    """Keeps its work in checkpoints, so that the same call resumes where the last one stopped."""

    def __init__(
        self,
        output_directory: Path,
        recipe: Recipe,
        device: torch.device,
        minutes: float = float("inf"),
    ) -> None:
        self._recipe, self._device = recipe, device
        self._checkpoints = CheckpointDirectory(output_directory, time.monotonic() + 60 * minutes)
        self._map = WorkerPool(recipe.phantoms).map
        self._start = Model.load(Path(recipe.start_from), device) if recipe.start_from else None
        paths = {identify_encoder(Path(path)): Path(path) for path in recipe.pretrained}
        self._student_paths = [paths[encoder] for encoder in STUDENT_ENCODERS if encoder in paths]
        self._teacher_paths = [paths[encoder] for encoder in TEACHER_ENCODERS if encoder in paths]

    def run(self, datasets: Sequence[Path]) -> None:
        """Write the model and its library, or raise `DeadlineError`."""
        recipe, count = self._recipe, (self._recipe.phantoms + 1) // 2
        annotated, unlabelled, held_out = self._read_samples(datasets)
        arguments = [sample.frame for sample in annotated], recipe.seed, self._map
        patients = render_patient_phantoms(count + len(held_out) // 5, *arguments)
        phantoms = patients[:count] + render_healthy_phantoms(count, *arguments)
        synthetic = phantoms + render_treeless_images(recipe.phantoms * 3 // 4 + 1, *arguments)

        teachers = self._train_teachers(annotated + synthetic)
        real = self._add_pseudo_labels(annotated + unlabelled, teachers)
        student, fold_networks = self._train_students(teachers[0], real, synthetic)
        fit_thresholds(student, held_out, self._map)
        for network in fold_networks:
            network.thresholds = student.thresholds

        named = [sample for sample in real if sample.annotation.any()]
        named += phantoms[::_NAMED_PHANTOM_STRIDE]
        templates = self._build_graphs("templates", named, [student], _build_template_graphs)
        matcher = self._train_matcher(fold_networks or [student], named, templates)
        library = select_library_templates(templates, _LIBRARY_COUNTS)
        held_out += patients[count:]
        self._calibrate_matcher(
            matcher,
            library,
            [(student, held_out)]
            + [
                (network, [sample for sample in real if sample.fold == fold])
                for fold, network in enumerate(fold_networks)
            ],
        )
        lesion_score = self._start.lesions if self._start else LesionScore()
        lesion_score = calibrate_lesion_score(student, held_out, lesion_score, self._map)
        directory = self._checkpoints.output_directory
        Model(student, matcher, lesion_score).save(directory / MODEL_NAME)
        Library(tuple(library), compute_network_id(student)).save(directory / TEMPLATES_NAME)

    def _read_samples(self, datasets: Sequence[Path]) -> tuple[list[Sample], ...]:
        """Return the annotated training samples, the unlabelled ones and the held-out ones."""
        recipe, fold_count = self._recipe, max(self._recipe.folds, 1)
        sets = [[*map_cases(path, Sample.from_annotated_frame, self._map)] for path in datasets]
        folds = assign_folds(sets, _HELD_OUT_FRACTION, fold_count, recipe.seed).tolist()
        samples = [replace(x, fold=fold) for x, fold in zip(chain(*sets), folds, strict=True)]
        annotated = [sample for sample in samples if sample.fold != HELD_OUT]
        if not any(sample.annotation.any() for sample in annotated):
            raise CoronaryMGMError(
                f"no data set has named vessels: {', '.join(map(str, datasets))}"
            )
        if len({sample.fold for sample in annotated}) < 2 and recipe.folds:
            raise CoronaryMGMError(
                f"--folds is {recipe.folds}, but the patients do not fill two folds; use --folds 0"
            )
        frames = read_unlabelled_frames([*map(Path, recipe.unlabelled)])
        unlabelled = [replace(Sample.from_annotated_frame(x), fold=fold_count) for x in frames]
        ids = [
            compute_digest({"frame": x.frame, "labels": x.annotation}) for x in samples + unlabelled
        ]
        self._checkpoints.register_settings(
            asdict(recipe) | {"cases": compute_digest({}, {"ids": ids})}
        )
        return annotated, unlabelled, [sample for sample in samples if sample.fold == HELD_OUT]

    def _create_student(self) -> VesselNetwork:
        if self._start:
            return copy_with_extra_heads(self._start.image)
        if self._recipe.nested or not self._student_paths:
            return VesselNetwork(NetworkShape(nested=self._recipe.nested, extra_heads=True))
        network = create_pretrained_network(self._student_paths[0])
        assert isinstance(network, VesselNetwork)
        return network

    def _train_teachers(self, samples: list[Sample]) -> list[nn.Module]:
        """Each learns from the annotations alone. In fine-tuning, the given model teaches."""
        if self._start:
            return [self._start.image]
        recipe, paths, teachers = self._recipe, self._teacher_paths, list[nn.Module]()
        get_arrays = cache(partial(TrainingArrays.from_samples, samples, self._device, self._map))
        for index in range(recipe.teachers or len(paths) or 1):
            create_rng(recipe.seed, index)
            network = (
                create_pretrained_network(paths[index % len(paths)])
                if paths
                else self._create_student()
            )
            schedule = self._create_schedule(f"teacher-{index}", recipe.teacher_steps, _IMAGE_RATE)
            train_segmenter(
                network.to(self._device),
                lambda: BatchSampler(get_arrays(), self._half_batch_size, self._device),
                TEACHER_SIDES if paths else STUDENT_SIDES,
                replace(schedule, seed=recipe.seed + index + 1),
            )
            teachers.append(network)
        return teachers

    @property
    def _half_batch_size(self) -> int:
        """For teachers and fold networks."""
        return _GROUP_SIZE * max(1, self._recipe.batch_groups // 2)

    def _add_pseudo_labels(self, samples: list[Sample], teachers: list[nn.Module]) -> list[Sample]:
        def write_chunk(chunk: Chunk) -> None:
            jobs = [(sample, predict_ensemble(teachers, sample.frame)) for sample in chunk.samples]
            rows = self._map(lambda job: compute_pseudo_labels(*job), jobs)
            columns = map(np.array, zip(*rows, strict=True))
            arrays = dict(zip(PseudoLabels._fields, columns, strict=True))
            write_arrays(chunk.path, *_PSEUDO_LABELS_FORMAT, arrays, {})

        def read_chunk(path: Path) -> Iterable[PseudoLabels]:
            arrays, _ = read_arrays(path, *_PSEUDO_LABELS_FORMAT)
            return map(PseudoLabels, *(arrays[field] for field in PseudoLabels._fields))

        paths = self._checkpoints.write_chunks("pseudo-labels", samples, write_chunk)
        rows = chain.from_iterable(map(read_chunk, paths))
        return list(starmap(PseudoLabels.apply_to, zip(rows, samples, strict=True)))

    def _train_students(
        self, teacher: nn.Module, real: list[Sample], synthetic: list[Sample]
    ) -> tuple[VesselNetwork, list[VesselNetwork]]:
        """Return the student and the fold networks, on the CPU for the worker processes.

        The student continues from `teacher` if that has the student's architecture.
        """
        recipe, seed, device = self._recipe, self._recipe.seed, self._device

        @cache
        def get_arrays() -> TrainingArrays:
            narrowed = self._map(
                lambda item: narrow_sample(item[1], create_rng(seed, item[0])), enumerate(real)
            )
            return TrainingArrays.from_samples([*real, *narrowed, *synthetic], device, self._map)

        def train(stage: str, step_count: int, batch_size: int, fold: int | None) -> VesselNetwork:
            create_rng(seed)
            network = self._create_student()
            if fold is None and not (self._start or self._teacher_paths):
                network.load_state_dict(teacher.state_dict())
            train_segmenter(
                network.to(device),
                lambda: BatchSampler(get_arrays(), batch_size, device, fold),
                STUDENT_SIDES,
                self._create_schedule(stage, step_count, _IMAGE_RATE),
            )
            return network.cpu()

        student = train("student", recipe.image_steps, _GROUP_SIZE * recipe.batch_groups, None)
        return student, [
            train(f"fold-{fold}", recipe.fold_steps, self._half_batch_size, fold)
            for fold in range(recipe.folds)
        ]

    def _train_matcher(
        self, networks: list[VesselNetwork], named: list[Sample], templates: list[Template]
    ) -> MatchNetwork:
        """Of `networks`, the one that has not seen a frame's fold builds its queries."""
        recipe = self._recipe
        queries = self._build_graphs("queries", named * recipe.query_views, networks, build_queries)
        # A fine-tuned network may detect no tree in a transform, but every template is a query too.
        graphs = [query.graph for query in queries or templates]
        create_rng(recipe.seed)
        if self._start:
            matcher = self._start.matcher
        else:
            matcher = MatchNetwork(MatcherShape(context=True)).to(self._device)
            hidden = {None: [RADIOMICS], False: [slice(PAPER_WIDTH)], True: []}[
                recipe.paper_features
            ]
            if recipe.folds:  # the networks' probabilities are comparable, but not their features
                hidden.append(slice(PROBABILITIES.stop, TRAJECTORY.start))
            standardise_descriptors(matcher, graphs, hidden)
        schedule = self._create_schedule("matcher", recipe.matcher_steps, _MATCHER_RATE)
        train_matcher(matcher, graphs, templates, schedule)
        return matcher

    def _calibrate_matcher(
        self,
        matcher: MatchNetwork,
        library: list[Template],
        test_sets: list[tuple[VesselNetwork, list[Sample]]],
    ) -> None:
        """Each test set is a network and samples that it has not seen."""
        groups = []
        for network, samples in test_sets:
            named = [sample for sample in samples if sample.annotation.any()]
            ids = tuple(compute_template_id(sample.frame.astype(np.float32)) for sample in named)
            trials = self._map(partial(build_trials, fuse_batch_norm(network)), named)
            groups.append(([x for x in library if not x.id.startswith(ids)], [*chain(*trials)]))
        calibrate_matcher(matcher, groups)

    def _create_schedule(self, stage: str, step_count: int, peak_rate: float) -> Schedule:
        peak_rate *= _FINE_TUNING_RATE_FACTOR if self._start else 1
        path, deadline = self._checkpoints.get_path(stage), self._checkpoints.deadline
        return Schedule(path, step_count, peak_rate, self._recipe.seed, deadline)

    def _build_graphs(
        self,
        stage: str,
        samples: list[Sample],
        networks: list[VesselNetwork],
        build: Callable[[Sample, VesselNetwork, np.random.Generator], Iterable[Template]],
    ) -> list[Template]:
        networks, seed = [*map(fuse_batch_norm, networks)], self._recipe.seed

        def write_chunk(chunk: Chunk) -> None:
            rng = create_rng(seed, chunk.first_index)
            graphs = (build(x, networks[x.fold % len(networks)], rng) for x in chunk.samples)
            Library(tuple(chain(*graphs)), "").save(chunk.path)

        paths = self._checkpoints.write_chunks(stage, samples, write_chunk, self._map)
        return [template for path in paths for template in Library.load(path).templates]


def _build_template_graphs(
    sample: Sample, network: VesselNetwork, _rng: np.random.Generator
) -> Iterable[Template]:
    return build_templates(sample, network)
