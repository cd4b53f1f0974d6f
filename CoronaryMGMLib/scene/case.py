"""A `CaseSession` that is saved with the scene, and whose results are shown as nodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..case.edits import DiscardFrame, Edit
from ..case.session import CaseSession, SessionState
from ..errors import CoronaryMGMError
from ..results.case_result import CaseResult
from ..results.lesions import Point
from . import volumes
from .nodes import (
    JsonNodeParameter,
    Node,
    add_node,
    find_nodes,
    get_cache,
    is_in_scene,
    remove_node,
)
from .result_nodes import (
    CINE_ATTRIBUTE,
    RESULT_ATTRIBUTE,
    SNAPSHOT,
    CineNodes,
    FrameNodes,
    ResultNodes,
    Snapshot,
)
from .volumes import CineMetadata

CASE_ATTRIBUTE = "CoronaryMGM.Case"  # its value is the fingerprint of the volume's pixels
_REVIEW_ATTRIBUTE = "CoronaryMGM.Review"
METADATA = JsonNodeParameter("Metadata", CineMetadata)
_STATE = JsonNodeParameter("State", SessionState)  # without its result, which changes less often
_RESULT = JsonNodeParameter("Result", CaseResult)


def list_result_nodes() -> list[ResultNodes]:
    """Return those of all cases in the scene, oldest first."""
    anchors = find_nodes("ScriptedModule", RESULT_ATTRIBUTE)
    return [ResultNodes.from_anchor(anchor) for anchor in anchors if SNAPSHOT.is_set(anchor)]


class SceneCase:
    """The session of one volume's pixels. If the pixels change, the volume has another case.

    Only `sync_corrections_from_scene` reads edits from the nodes, and only `modify` redraws them.
    """

    default_reader: str | None = None  # of new sessions; None stands for the login name

    def __init__(self, node: Node) -> None:
        self.node = node

    @staticmethod
    def list_all() -> list[SceneCase]:
        return [*map(SceneCase, find_nodes("ScriptedModule", CASE_ATTRIBUTE))]

    @staticmethod
    def create(volume: Node, metadata: CineMetadata, fingerprint: str) -> SceneCase:
        node = add_node("ScriptedModule", "CoronaryMGM case")
        node.SetAttribute(CASE_ATTRIBUTE, fingerprint)
        node.SetNodeReferenceID("Volume", volume.GetID())
        METADATA.write(node, metadata)
        _STATE.write(node, SessionState())
        return SceneCase(node)

    @staticmethod
    def get_or_create(volume: Node, fingerprint: str | None = None) -> SceneCase:
        """The default `fingerprint` is that of the volume's current pixels."""
        volume = volumes.get_source_volume(volume)
        fingerprint = fingerprint or volumes.compute_fingerprint(volume)
        for case in SceneCase.list_all():
            if case.volume is volume and case.fingerprint == fingerprint:
                return case
        return SceneCase.create(volume, volumes.read_metadata(volume), fingerprint)

    @property
    def volume(self) -> Node:
        return self.node.GetNodeReference("Volume")

    @property
    def fingerprint(self) -> str:
        return str(self.node.GetAttribute(CASE_ATTRIBUTE))

    @property
    def is_from_review(self) -> bool:
        """Whether a review opened the case from a result directory, with its stored options."""
        return bool(self.node.GetAttribute(_REVIEW_ATTRIBUTE))

    @property
    def session(self) -> CaseSession:
        """For queries. Change it only within `modify`. Its undo history is not saved."""
        cache = get_cache(self.node)
        if "session" not in cache:
            result = _RESULT.read(self.node) if _RESULT.is_set(self.node) else None
            state = replace(_STATE.read(self.node), result=result)
            cine = volumes.create_cine(self.volume, METADATA.read(self.node))
            cache["session"] = CaseSession(cine, state, SceneCase.default_reader)
        session: CaseSession = cache["session"]
        return session

    @property
    def views(self) -> list[ResultNodes]:
        return [
            view
            for view in list_result_nodes()
            if view.anchor.GetNodeReference("Case") is self.node
        ]

    def check_pixels(self) -> None:
        """Raise unless the case's volume is in the scene, with the pixels that were labelled."""
        if not (is_in_scene(self.node) and volumes.find_volume(self.volume)):
            raise CoronaryMGMError("the result or its angiogram has been removed from the scene")
        if volumes.compute_fingerprint(self.volume) != self.fingerprint:
            raise CoronaryMGMError(
                "the angiogram has changed since it was labelled; label it again"
            )

    def set_state(self, state: SessionState) -> None:
        """Replace the session by one with `state`. The nodes stay as they are."""
        get_cache(self.node).pop("session", None)
        self._write_state(state)

    def start_review(self, session: CaseSession) -> None:
        """Adopt a `session` that was opened from a result directory, and draw its result."""
        self.node.SetAttribute(_REVIEW_ATTRIBUTE, "1")
        get_cache(self.node)["session"] = session
        self._write_state(session.state)
        self._render(has_new_result=True)

    def sync_corrections_from_scene(self) -> None:
        """Apply what the user has changed in the nodes, as one undo step with the newest last."""
        session = self.session
        labellings = session.result.labellings if session.result else {}
        view_edits = [(view, view.read_edits(labellings)) for view in self.views if view.exists]
        timed_edits = [timed_edit for _, edits in view_edits for timed_edit in edits]
        if timed_edits:
            session.apply_edit(*(edit for _, edit in sorted(timed_edits, key=lambda pair: pair[0])))
            self._write_state(session.state)
            for view, edits in view_edits:
                view.acknowledge_edits([edit for _, edit in edits])

    @contextmanager
    def modify(self) -> Iterator[CaseSession]:
        """Read the nodes, yield the session to be changed, then store it and redraw the nodes."""
        self.check_pixels()
        self.sync_corrections_from_scene()
        session, previous = self.session, self.session.state
        try:
            yield session
        finally:
            if session.state is not previous:
                self._write_state(session.state)
                has_new_result = session.result is not previous.result
                if has_new_result or session.corrections != previous.corrections:
                    self._render(has_new_result)

    def apply_edit(self, *edits: Edit) -> Point | None:
        """See `CaseSession.apply_edit`."""
        with self.modify() as session:
            return session.apply_edit(*edits)

    def ensure_view(self, volume: Node, frame: int | None) -> ResultNodes:
        """Return the nodes for `frame` or, if that is None, for the whole cine.

        New ones are drawn with the next result.
        """
        for view in self.views:
            view_frame = view.frame if isinstance(view, FrameNodes) else None
            if view.source is volume and view_frame == frame:
                return view
        anchor = add_node("ScriptedModule", "CoronaryMGM result")
        anchor.SetAttribute(RESULT_ATTRIBUTE, str(frame or 0))
        anchor.SetAttribute(CINE_ATTRIBUTE, "1" if frame is None else None)
        anchor.SetNodeReferenceID("Volume", volume.GetID())
        anchor.SetNodeReferenceID("Case", self.node.GetID())
        SNAPSHOT.write(anchor, Snapshot())
        return ResultNodes.from_anchor(anchor)

    def discard_view(self, view: ResultNodes) -> None:
        """Remove the nodes, and the corrections of the frames that no other view shows."""
        is_cine, session = isinstance(view, CineNodes), self.session
        frames = set(session.corrections.frames) if is_cine else {view.frame}
        view.remove()
        if not any(isinstance(other, CineNodes) for other in self.views):
            kept_frames = sorted({other.frame for other in self.views})
            session.apply_edit(*map(DiscardFrame, frames.difference(kept_frames)))
            options = replace(session.options, all_frames=False)
            if kept_frames and session.result and session.result.key_frame not in kept_frames:
                options = replace(options, frame=kept_frames[0])
            session.set_options(options)
            self._write_state(session.state)
        if not self.views and not self.is_from_review:
            calibration = replace(SessionState().corrections, spacing=session.corrections.spacing)
            self.set_state(SessionState(calibration))
            self.remove_if_empty()

    def remove_if_empty(self) -> None:
        """Remove the case if it has no nodes, no calibration and no review."""
        is_unused = is_in_scene(self.node) and not (self.views or self.is_from_review)
        if is_unused and not _STATE.read(self.node).corrections.spacing:
            remove_node(self.node)

    def remove(self) -> None:
        for view in self.views:
            view.remove()
        remove_node(self.node)

    def _write_state(self, state: SessionState) -> None:
        _STATE.write(self.node, replace(state, result=None))
        if state.result:
            _RESULT.write(self.node, state.result)
        else:
            _RESULT.clear(self.node)

    def _render(self, has_new_result: bool) -> None:
        """A new result also gets nodes for every labelled frame that has none."""
        session = self.session
        if has_new_result and session.result:
            if session.options.all_frames and session.cine.count > 1:
                self.ensure_view(self.volume, None)
            else:
                drawn_frames = {view.frame for view in self.views if isinstance(view, FrameNodes)}
                for frame in sorted(session.result.labellings.keys() - drawn_frames):
                    self.ensure_view(self.volume, frame)
        for view in self.views:
            if view.source:
                view.render(session, force=has_new_result)
