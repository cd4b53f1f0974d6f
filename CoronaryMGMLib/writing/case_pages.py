"""The pages of a case, which draw on frames other than its key frame too."""

from __future__ import annotations

from dataclasses import dataclass

from PIL import ImageOps

from ..imaging.cine import Cine
from ..imaging.pose import get_stored_pose
from ..results.case_result import CaseResult
from ..results.document import FrameSummary
from ..results.labelling import Labelling
from ..results.lesions import Lesion
from ..results.worklist import CaseSummary, describe_subject
from .burnt_in_text import remove_text
from .overlay import Overlay
from .page import render_report_page
from .qca_sheet import render_qca_sheets
from .templates import encode_jpeg

QCA_SHEETS = ".qca.html"
_THUMBNAIL_SIZE = 320, 320


@dataclass(frozen=True)
class CasePages:
    name: str
    cine: Cine
    result: CaseResult
    subject: str = ""
    visit: str = ""

    def render(self, key_overlay: Overlay, filled_png: bytes, run_webp: bytes) -> dict[str, bytes]:
        """Return the contents by file suffix."""
        labelling, lesions = (
            self.result.labellings[self.result.key_frame],
            self._list_lesions(key_overlay),
        )
        frames = {
            x for count in labelling.frame_counts for x in (count.first_frame, count.last_frame)
        }
        thumbnails = {frame: self._encode_frame(frame) for frame in frames if frame is not None}
        subject_title = describe_subject(self.subject, self.visit)
        report = render_report_page(
            self.name,
            subject_title,
            labelling,
            key_overlay,
            filled_png,
            run_webp,
            [(overlay.labelling.frame, lesion) for overlay, lesion in lesions],
            thumbnails,
        )
        sheets = (
            {QCA_SHEETS: render_qca_sheets(self.name, subject_title, lesions)} if lesions else {}
        )
        return {".report.html": report, **sheets}

    def _list_lesions(self, key_overlay: Overlay) -> list[tuple[Overlay, Lesion]]:
        """Return the lesions that count for the study, each in the frame in which it counts."""
        labellings, key_frame = self.result.labellings, self.result.key_frame
        summaries = {n: FrameSummary.from_labelling(x) for n, x in labellings.items() if x.lesions}
        overlays, lesions = {key_frame: key_overlay}, []
        for frame, row in CaseSummary(self.name, self.name, summaries, key_frame).lesions:
            if frame not in overlays:
                overlays[frame] = self._create_overlay(frame, labellings[frame])
            overlay = overlays[frame]
            lesions += [(overlay, x) for x in overlay.labelling.lesions if x.number == row.lesion]
        return lesions

    def _create_overlay(self, frame: int, labelling: Labelling) -> Overlay:
        angiogram = self.cine.read(frame)
        return Overlay(
            remove_text(angiogram.pixels), labelling, get_stored_pose(angiogram.placement)
        )

    def _encode_frame(self, frame: int) -> bytes:
        """An overlay's image is upright, and free of text and of a screenshot's surround."""
        image = self._create_overlay(frame, self.result.labellings[self.result.key_frame]).image
        return encode_jpeg(ImageOps.contain(image, _THUMBNAIL_SIZE))
