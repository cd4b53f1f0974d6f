"""Runs the jobs that Slicer submits, in Slicer's process or in the worker process."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..case.jobs import LabelJob, Progress, ignore_progress
from ..cohort import Order, label_cohort
from ..errors import CoronaryMGMError
from ..matching.library import Library, lock_library
from ..model import Model, compute_network_id
from ..pipeline.templates import load_libraries, make_template
from ..reading.sources import Inventory
from .protocol import BatchJob, Job, TemplateJob


def _add_template(job: TemplateJob, progress: Progress) -> str:
    progress(0.3, "Making the template")
    path, network = Path(job.library), Model.load(job.options.model_path).image
    template = make_template(network, job.angiogram, job.labels)
    with lock_library(path):
        existing = load_libraries([path] if path.exists() else [], network).templates
        others = (other for other in existing if other.id != template.id)
        Library((*others, template), compute_network_id(network)).save(path)
    return template.id


def _label_directory(job: BatchJob, progress: Progress) -> dict[str, Any]:
    order = Order(
        Path(job.output_directory), job.options, all_frames=job.all_frames, subjects=job.subjects
    )
    skipped = filter(None, (order.out, order.subjects))
    inventory = Inventory.from_paths([Path(job.input_directory)], skip=skipped)
    if not (input_count := len(inventory.sources)):
        raise CoronaryMGMError(f"{job.input_directory} holds no angiogram in a supported format")
    outcomes = []
    for outcome in label_cohort(inventory, order):
        outcomes.append(outcome)
        progress(len(outcomes) / input_count, f"{len(outcomes)} of {input_count} files")
    failures = {str(outcome.path): outcome.error for outcome in outcomes if outcome.error}
    return {
        "labelled": input_count - len(failures),
        "failures": failures,
        "superseded": sum(outcome.superseded for outcome in outcomes),
        "without_subject": [
            str(outcome.path)
            for outcome in outcomes
            if job.subjects and not (outcome.error or outcome.subject)
        ],
        "passed_over": str(inventory),
    }


def run_job(job: Job, progress: Progress = ignore_progress) -> Any:
    if isinstance(job, LabelJob):
        return job.run(progress)
    if isinstance(job, TemplateJob):
        return _add_template(job, progress)
    return _label_directory(job, progress)
