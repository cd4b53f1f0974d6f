"""Labels many inputs. A failure does not stop the others, and a rerun skips finished inputs."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import get_context, parent_process
from pathlib import Path

import psutil

from . import __version__
from .angiogram import Spacing
from .case.session import CaseSession, SessionState
from .errors import NoTreeError, SetupError, format_error
from .imaging.cine import Cine
from .options import Options
from .reading.sources import Inventory
from .reading.subjects import match_subjects
from .results.case_result import CaseOptions
from .results.corrections import CaseCorrections
from .results.worklist import InputFailure
from .storage.case_store import CaseStore
from .storage.failures import Attempt, describe_failure, get_safe_name
from .storage.given_masks import add_mask_file, find_case_mask, find_shared_stems
from .storage.input_plan import PlannedInput, plan_inputs
from .storage.inputs import Input
from .storage.model_files import compute_setup_hash
from .storage.result_store import ResultStore

_JOB_BYTES = 1500 * 10**6
_MIN_INPUTS_PER_JOB = 6  # fewer take less time than starting a process


@dataclass(frozen=True)
class Order:
    """What to do with each input, as the options of `coronary-mgm label` say it."""

    out: Path
    options: Options = field(default_factory=Options)
    masks: Path | None = None
    frame: int | None = None
    all_frames: bool = False
    spacing: Spacing | None = None
    dicom_seg: bool = False
    catheter_french: float | None = None
    folder_studies: bool = False
    subjects: Path | None = None


@dataclass(frozen=True)
class Outcome:
    """`error` is empty if the input has a result, and `case` is then its name.

    `kept` says that an earlier run made it; `superseded`, that it replaced one made by another
    release or model. `unlabelled` is what the directory lists of an input with no result.
    `duplicate_of` is the input that was labelled in its place. `twin` names another case with
    the same pixels, when this case is new.
    """

    path: Path
    case: str = ""
    error: str = ""
    kept: bool = False
    superseded: bool = False
    study: str = ""
    unlabelled: InputFailure | None = None
    duplicate_of: Path | None = None
    twin: str = ""
    subject: str = ""


def _create_case_options(order: Order, cine: Cine, mask_path: Path | None) -> CaseOptions:
    options = CaseOptions(
        order.options, order.frame, order.all_frames, order.spacing, order.catheter_french
    )
    return add_mask_file(options, cine, mask_path) if mask_path else options


def _label_case(store: CaseStore, source: Input, options: CaseOptions) -> Outcome:
    session = CaseSession(source.cine, SessionState(options=options))
    session.merge_from(store)
    outcome = Outcome(
        source.path, store.case.name, study=store.case.study, subject=store.case.subject
    )
    if store.has_result(session.request, compute_setup_hash(options.labeller)):
        return replace(outcome, kept=True)
    previous, result = store.read_summary(), session.compute_result()
    session.save(store)
    origin = __version__, result.labellings[result.key_frame].provenance.model_id
    superseded = previous is not None and (previous.release, previous.model_id) != origin
    return replace(outcome, superseded=superseded)


def label_input(planned: PlannedInput, shares_mask: bool = False, *, order: Order) -> Outcome:
    """`shares_mask` says that other pixels have no mask but the one of this input's stem."""
    source = planned.source
    try:
        store, opened = ResultStore(order.out), planned.open()
        case_store = CaseStore.from_input(store, opened, order.dicom_seg)
        mask_path = order.masks and find_case_mask(order.masks, planned, store, shares_mask)
        options = _create_case_options(order, opened.cine, mask_path)
        outcome = _label_case(case_store, opened, options)
        if case_store.read_corrections() != CaseCorrections():
            with suppress(NoTreeError):  # only the reader's drawing shows one
                _label_case(
                    CaseStore(store.automatic_store, opened.case, opened.file_hash), opened, options
                )
        return replace(outcome, path=source.path, twin=planned.twin)
    except SetupError:
        raise
    except Exception as error:  # whatever one input does, the cohort goes on
        name = planned.case.name if planned.case else get_safe_name(source)
        cause = describe_failure(error, source, name, filter(None, (order.out, order.masks)))
        failure = InputFailure(name, cause, source.study, isinstance(error, NoTreeError))
        return Outcome(
            source.path, error=format_error(error), study=source.study, unlabelled=failure
        )


def label_cohort(
    inputs: Iterable[Path] | Inventory, order: Order, executor: Executor | None = None
) -> Iterator[Outcome]:
    """Label `inputs`. Ends, even if stopped, by writing the tables from all stored results.

    The workers of an `executor` must see the inputs and `order.out` under the same paths.
    """
    store, map_function = ResultStore(order.out), executor.map if executor else map
    store.open()
    sources = (inputs if isinstance(inputs, Inventory) else Inventory.from_paths(inputs)).sources
    subject_rows = match_subjects(Path(order.subjects), sources) if order.subjects else {}
    attempts, duplicates = [], defaultdict(list)
    try:
        plan = plan_inputs(
            sources, store, order.folder_studies, map_function, subject_rows=subject_rows
        )
        selected = [planned for planned in plan if not planned.is_duplicate]
        for planned in plan:
            if planned.is_duplicate:
                duplicates[planned.case].append(planned)
        shares_mask = find_shared_stems(order.masks, selected)
        outcomes = map_function(partial(label_input, order=order), selected, shares_mask)
        for planned, outcome in zip(selected, outcomes, strict=True):
            name = planned.case.name if planned.case else ""
            attempts.append(Attempt(planned.source, name, planned.content_hash, outcome.unlabelled))
            yield outcome
            for duplicate in duplicates[planned.case]:
                yield replace(
                    outcome,
                    path=duplicate.source.path,
                    superseded=False,
                    twin="",
                    duplicate_of=outcome.path,
                )
    finally:
        store.record_failures(attempts)
        store.update_tables()


def list_passed_over(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return the inputs with no tree in studies that have a labelled input. They are no errors."""
    studies = {outcome.study for outcome in outcomes if outcome.study and not outcome.error}
    return [
        outcome
        for outcome in outcomes
        if outcome.unlabelled and outcome.unlabelled.passed_over and outcome.study in studies
    ]


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_default_job_count(input_count: int) -> int:
    """Return one job for each core, limited by the free memory and by `input_count`."""
    return max(
        1,
        min(
            count_cores(),
            psutil.virtual_memory().available // _JOB_BYTES,
            input_count // _MIN_INPUTS_PER_JOB,
        ),
    )


def _start_worker(threads: int) -> None:
    def exit_with_parent() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = str(threads)  # torch is yet to be imported


def create_process_pool(jobs: int) -> Executor:
    """Return a pool of `jobs` processes that divide the cores between them."""
    threads = max(1, count_cores() // jobs)
    return ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (threads,))
