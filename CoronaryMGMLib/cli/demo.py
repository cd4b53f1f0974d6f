"""`coronary-mgm demo`."""

from __future__ import annotations

from argparse import Namespace

from PIL import Image

from ..case.session import CaseSession, SessionState
from ..imaging.cine import Cine
from ..options import Options
from ..phantom import make_sample_phantom
from ..results.case_result import CaseOptions
from ..storage.atomic import atomic_output_path
from ..storage.case_store import CaseStore
from ..storage.cases import CaseId
from ..storage.result_store import ResultStore


def run(arguments: Namespace) -> int:
    angiogram, store = make_sample_phantom("left").angiogram, ResultStore(arguments.out)
    cine = Cine(1, lambda _: angiogram)
    store.open()
    case = store.register_case(CaseId("phantom", cine.compute_fingerprint()), cine)
    session = CaseSession(
        cine, SessionState(options=CaseOptions(Options.from_arguments(arguments)))
    )
    session.save(CaseStore(store, case))
    store.update_tables()
    if not (image_path := arguments.out / f"{case.name}.png").exists():
        with atomic_output_path(image_path) as temporary_path:
            Image.fromarray(angiogram.pixels).save(temporary_path)
    assert session.result
    for summary in session.result.labellings[0].segments:
        print(
            f"{summary.segment.title:<36}{summary.length_mm:6.0f} mm   "
            f"confidence {summary.confidence:.2f}"
        )
    print(f"Open {arguments.out / case.name}.report.html")
    return 0
