"""`coronary-mgm label`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from ..angiogram import Spacing
from ..cohort import (
    Order,
    Outcome,
    create_process_pool,
    get_default_job_count,
    label_cohort,
    list_passed_over,
)
from ..errors import CoronaryMGMError
from ..options import Options
from ..reading.sources import Inventory
from ..storage.generated_files import list_renamed_files
from ..storage.result_store import ResultStore


def _create_order(arguments: Namespace) -> Order:
    if arguments.masks and not arguments.masks.is_dir():
        raise CoronaryMGMError(f"{arguments.masks}: no such folder of masks")
    return Order(
        arguments.out,
        Options.from_arguments(arguments),
        arguments.masks,
        arguments.frame,
        arguments.all_frames,
        None if arguments.pixel_mm is None else Spacing.from_user_calibration(arguments.pixel_mm),
        arguments.dicom_seg,
        arguments.catheter_french,
        arguments.folder_studies,
        arguments.subjects,
    )


def _is_empty_container(path: Path, inventory: Inventory) -> bool:
    """Return whether `path` is a directory or a zip file without any angiogram."""
    return (
        (path.is_dir() or path.suffix.lower() == ".zip")
        and not any(source.path.is_relative_to(path) for source in inventory.sources)
        and not Inventory.from_paths([path]).sources
    )


def _label_inventory(inventory: Inventory, order: Order, job_count: int | None) -> list[Outcome]:
    input_count, outcomes = len(inventory.sources), []
    job_count = job_count or get_default_job_count(input_count * (1 + 5 * order.all_frames))
    with ExitStack() as stack:
        job_count = min(job_count, input_count)
        if pool := create_process_pool(job_count) if job_count > 1 else None:
            stack.callback(pool.shutdown, cancel_futures=True)
        for outcome in tqdm(
            label_cohort(inventory, order, pool), "labelling", input_count, disable=None
        ):
            outcomes.append(outcome)
            if outcome.error:
                tqdm.write(f"{outcome.path}: {outcome.error}", sys.stderr)
            elif original := outcome.duplicate_of:
                tqdm.write(f"{outcome.path} repeats {original}; both are the case {outcome.case}")
            elif twin := outcome.twin:
                tqdm.write(f"{outcome.case} has the pixels of {twin}; exclude one to count it once")
            if order.subjects and not (outcome.error or outcome.subject):
                tqdm.write(f"{outcome.path}: {order.subjects} gives it no subject", sys.stderr)
    return outcomes


def _print_summary(outcomes: Sequence[Outcome], inventory: Inventory, directory: Path) -> None:
    labelled_count = sum(not outcome.error for outcome in outcomes)
    kept_count = sum(outcome.kept for outcome in outcomes)
    kept_suffix = f" ({kept_count} already there)" if kept_count else ""
    print(f"Labelled {labelled_count} of {len(outcomes)} into {directory}{kept_suffix}")
    inventory.passed_over["of a study's runs with no coronary tree"] = len(
        list_passed_over(outcomes)
    )
    if str(inventory):
        print(inventory)
    if superseded_count := sum(outcome.superseded for outcome in outcomes):
        print(f"Replaced the results of {superseded_count} cases from another release or model")
    for standard_name, name in list_renamed_files(directory):
        print(
            f"{standard_name} has been edited or is open in another program, and is kept. "
            f"The current table is {name}"
        )


def run(arguments: Namespace) -> int:
    order = _create_order(arguments)
    ResultStore(order.out).open()
    skipped = filter(None, (order.out, order.masks, order.subjects))
    inventory = Inventory.from_paths(arguments.inputs, skip=skipped)
    empty_paths = [path for path in arguments.inputs if _is_empty_container(path, inventory)]
    for path in empty_paths:
        print(f"{path}: it holds no angiogram in a format that is read", file=sys.stderr)
    outcomes = _label_inventory(inventory, order, arguments.jobs)
    _print_summary(outcomes, inventory, order.out)
    error_count = sum(bool(outcome.error) for outcome in outcomes)
    return int(error_count > len(list_passed_over(outcomes)) or bool(empty_paths))
