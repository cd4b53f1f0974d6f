"""Renders the Jinja2 templates of Resources/Pages. The pages need no network and no script."""

from __future__ import annotations

import io
from base64 import b64encode
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from PIL import Image

from .. import __version__
from ..resources import RESOURCES


def _to_file_url(name: str) -> str:
    return quote(name, safe="", errors="surrogateescape")


def _to_data_url(content: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{b64encode(content).decode()}"


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(RESOURCES / "Pages"),
        autoescape=select_autoescape(disabled_extensions=["md"], default=True),
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(file_url=_to_file_url, data_url=_to_data_url)
    environment.globals["version"] = __version__
    return environment


def render_template(template_name: str, **context: Any) -> bytes:
    text = _create_environment().get_template(template_name).render(context)
    return text.encode("utf-8", "backslashreplace")


def encode_jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()
