"""The interface through which each group of controls uses the panel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..case.edits import Edit
from ..results.lesions import Point
from ..scene.logic import Logic
from ..scene.nodes import Node
from ..scene.result import Result
from ..scene.tasks import Task
from .form import Form

Action = Callable[[], Task[Any] | None]  # a returned task runs in the background
ToolAction = Callable[..., Task[None]]  # receives the result, and one point for each click


class Host(Protocol):
    ui: Any
    logic: Logic
    form: Form
    volume: Node
    frame: int  # the displayed one
    result: Result | None  # the one on the displayed frame

    @property
    def busy(self) -> bool: ...

    def require_result(self) -> Result: ...

    def ensure_result(self) -> Task[Result]: ...

    def apply_edit(self, edit: Edit) -> Task[Point | None]: ...

    def update_result(self) -> Task[None]: ...

    def arm_tool(self, prompts: Sequence[str], action: ToolAction, on_vessel: bool) -> None: ...

    def clear_selection(self) -> None: ...

    def wrap_slot(self, action: Action) -> Callable[..., None]: ...

    def connect_buttons(self, actions: Mapping[str, Action]) -> None: ...

    def set_status(self, text: str) -> None: ...

    def ask_directory(self, title: str) -> str: ...

    def update_controls(self) -> None: ...
