"""The controls for the user's own templates."""

from __future__ import annotations

import tempfile
from pathlib import Path

import qt
import slicer

from ..scene import tasks, templates
from .host import Host


class TemplateControls:
    def __init__(self, panel: Host) -> None:
        self._panel, self._ui, self._list = panel, panel.ui, panel.ui.templatesList
        self._template_ids: list[str] = []
        panel.connect_buttons({"addTemplate": self._add, "removeTemplate": self._remove})
        self._ui.templatesSection.connect(
            "contentsCollapsed(bool)", panel.wrap_slot(self._fill_list)
        )
        self._list.connect("currentRowChanged(int)", panel.wrap_slot(panel.update_controls))

    def update(self, can_edit: bool) -> None:
        self._ui.removeTemplateButton.enabled = self._list.currentRow >= 0 and not self._panel.busy
        self._ui.addTemplateButton.enabled = can_edit

    def _fill_list(self) -> None:
        user_templates = templates.read_templates()
        self._template_ids = [template.id for template in user_templates]
        self._list.clear()
        with tempfile.TemporaryDirectory() as directory:
            for row, template in enumerate(user_templates):
                templates.create_thumbnail(template).save(path := Path(directory) / f"{row}.png")
                self._list.addItem(templates.describe_template(template))
                self._list.item(row).setIcon(qt.QIcon(qt.QPixmap(str(path))))

    def _add(self) -> tasks.Task[None]:
        result = yield from self._panel.ensure_result()
        yield from tasks.add_template(result, self._panel.form.device_arguments)
        self._fill_list()
        self._panel.set_status("Added this frame to your templates. It votes from the next Apply.")

    def _remove(self) -> None:
        if slicer.util.confirmOkCancelDisplay("Remove this case from your templates?"):
            templates.remove_template(self._template_ids[self._list.currentRow])
            self._fill_list()
            self._panel.set_status("Removed the case from your templates.")
