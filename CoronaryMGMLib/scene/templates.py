"""The user's own template library, and the options that include it."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..anatomy import BY_LABEL, OTHER
from ..errors import CoronaryMGMError
from ..options import Options
from ..resources import get_user_library_path
from ..writing.overlay import PALETTE
from .packages import ensure_packages

if TYPE_CHECKING:
    from ..matching.library import Template

_THUMBNAIL_SIZE = 96, 96


def create_options(my_templates: bool = True, **arguments: Any) -> Options:
    """Return the default options, changed by the console's keyword `arguments`."""
    return override_options(Options(), my_templates=my_templates, **arguments)


def override_options(
    options: Options,
    templates: str | Path | Sequence[str | Path] | None = None,
    my_templates: bool | None = None,
    model: str | Path | None = None,
    **other_fields: Any,
) -> Options:
    """Return `options`, changed by those of the console's keyword arguments that are given."""
    user_library, paths = get_user_library_path(), list(options.templates)
    if my_templates is None:
        my_templates = str(user_library) in paths
    paths = [path for path in paths if path != str(user_library)]
    if templates is not None:
        paths = [*map(str, [templates] if isinstance(templates, str | Path) else templates)]
    if my_templates and user_library.exists():
        paths.append(str(user_library))
    model = options.model if model is None else str(model)
    return replace(options, model=model, templates=tuple(paths), **other_fields)


def read_templates() -> tuple[Template, ...]:
    if not get_user_library_path().exists():
        return ()
    ensure_packages()
    from ..matching.library import Library

    return Library.load(get_user_library_path()).templates


def get_template(template_id: str) -> Template:
    for template in read_templates():
        if template.id == template_id:
            return template
    raise CoronaryMGMError(f"there is no template '{template_id}' in {get_user_library_path()}")


def describe_template(template: Template) -> str:
    labels = sorted(set(template.graph.labels) - {0, OTHER.label})
    names = " ".join(BY_LABEL[label].short_name for label in labels)
    return (
        f"Added {template.date or 'on an unknown date'}: {template.side} tree, "
        f"{template.view or 'view unknown'}, {names}"
    )


def create_thumbnail(template: Template) -> Image.Image:
    grey, labels = np.moveaxis(np.asarray(Image.open(io.BytesIO(template.image_png))), 2, 0)
    image = Image.fromarray(np.where(labels[..., None] > 0, PALETTE[labels], grey[..., None]))
    image.thumbnail(_THUMBNAIL_SIZE)
    return image


def remove_template(template_id: str) -> None:
    get_template(template_id)  # raises if there is none
    from ..matching.library import Library, lock_library

    with lock_library(path := get_user_library_path()):
        library = Library.load(path)
        remaining = tuple(template for template in library.templates if template.id != template_id)
        Library(remaining, library.network_id).save(path)
