"""Conversion between dataclasses and JSON data, driven by type hints.

Result files, scenes and the worker protocol all use it. It depends only on numpy, because a scene
must load before Slicer has installed any package.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

Buffers = list[Any] | None  # arrays that are transferred outside the JSON data


@dataclass(frozen=True)
class Stored:
    """`Annotated` metadata that sets a field's JSON form.

    `key` replaces the field's name. With `digits`, a float is rounded, and an array becomes nested
    lists with null for NaN. `to_json` and `from_json` replace the conversion altogether.
    """

    key: str | None = None
    digits: int | None = None
    to_json: Callable[[Any], Any] | None = None
    from_json: Callable[[Any], Any] | None = None


class _Converter(NamedTuple):
    encode: Callable[[Any, Buffers], Any]
    decode: Callable[[Any, Buffers], Any]


def encode(value: Any, hint: Any = None, buffers: Buffers = None) -> Any:
    """Return `value`, of type `hint` or else of its own class, as JSON data.

    With `buffers`, the encoding is lossless: `Stored` is ignored, and arrays are appended there.
    """
    hint = hint or type(value)
    return _get_converter(hint, buffers is not None).encode(value, buffers)


def decode(hint: Any, data: Any, buffers: Buffers = None) -> Any:
    """Invert `encode`. A missing key gives the field's default, and an unknown key is ignored."""
    return _get_converter(hint, buffers is not None).decode(data, buffers)


def compute_json_hash(data: Any) -> str:
    return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _encode_array(array: np.ndarray, buffers: Buffers) -> dict[str, Any]:
    header = {"dtype": array.dtype.str, "shape": list(array.shape)}
    if buffers is None:
        return header | {"data": base64.b64encode(zlib.compress(array.tobytes(), 3)).decode()}
    buffers.append(array)
    return header | {"buffer": len(buffers) - 1}


def _decode_array(data: dict[str, Any], buffers: Buffers) -> np.ndarray:
    if buffers is None:
        content = bytearray(zlib.decompress(base64.b64decode(data["data"])))
    else:
        content = buffers[data["buffer"]]
    return np.frombuffer(content, data["dtype"]).reshape(data["shape"])


def _round_values(value: Any, digits: int) -> Any:
    if value is None:
        return None
    array = np.asarray(value, float).round(digits)
    return (
        np.where(np.isnan(array), np.array(None), array) if digits else array.astype(int)
    ).tolist()


_SCALAR = _Converter(
    lambda value, _: value.item() if isinstance(value, np.generic) else value, lambda data, _: data
)


def _create_field_converter(hint: Any, stored: Stored) -> _Converter:
    to_json, from_json, digits = stored.to_json, stored.from_json, stored.digits
    if to_json and from_json:
        return _Converter(lambda value, _: to_json(value), lambda data, _: from_json(data))
    if digits is None:
        return _get_converter(hint, False)
    return _Converter(
        lambda value, _: _round_values(value, digits),
        (lambda data, _: np.array(data, float if digits else int))
        if hint is np.ndarray
        else _SCALAR.decode,
    )


def _create_dataclass_converter(cls: type, lossless: bool) -> _Converter:
    hints, members = get_type_hints(cls, include_extras=True), []
    for name in (field.name for field in fields(cls)):
        hint, stored = (
            get_args(hints[name]) if get_origin(hints[name]) is Annotated else (hints[name], None)
        )
        if stored and not lossless:
            members.append((name, stored.key or name, *_create_field_converter(hint, stored)))
        else:
            members.append((name, name, *_get_converter(hint, lossless)))
    return _Converter(
        lambda value, buffers: {
            key: encode_field(getattr(value, name), buffers)
            for name, key, encode_field, _ in members
        },
        lambda data, buffers: cls(
            **{
                name: decode_field(data[key], buffers)
                for name, key, _, decode_field in members
                if key in data
            }
        ),
    )


def _create_union_converter(options: Sequence[Any], lossless: bool) -> _Converter:
    """A value of one of several classes is an object with the class name as its only key."""
    converters = {
        (get_origin(option) or option).__name__: _get_converter(option, lossless)
        for option in options
        if option is not NoneType
    }
    first, *others = converters.values()
    if all(converter is _SCALAR for converter in converters.values()):
        return _SCALAR

    def encode_union(value: Any, buffers: Buffers) -> Any:
        if value is None or not others:
            return None if value is None else first.encode(value, buffers)
        name = type(value).__name__
        return {name: converters[name].encode(value, buffers)}

    def decode_union(data: Any, buffers: Buffers) -> Any:
        if data is None or not others:
            return None if data is None else first.decode(data, buffers)
        ((name, content),) = data.items()
        return converters[name].decode(content, buffers)

    return _Converter(encode_union, decode_union)


def _create_mapping_converter(key_hint: Any, value_hint: Any, lossless: bool) -> _Converter:
    """A mapping is an object if its keys are `str` or `int`, and otherwise a list of pairs."""
    if key_hint not in (str, int):
        pairs = _get_converter(list[tuple[key_hint, value_hint]], lossless)
        return _Converter(
            lambda value, buffers: pairs.encode(value.items(), buffers),
            lambda data, buffers: dict(pairs.decode(data, buffers)),
        )
    encode_item, decode_item = _get_converter(value_hint, lossless)
    return _Converter(
        lambda value, buffers: {
            str(key): encode_item(item, buffers) for key, item in value.items()
        },
        lambda data, buffers: {
            key_hint(key): decode_item(item, buffers) for key, item in data.items()
        },
    )


def _create_sequence_converter(
    origin: type, arguments: Sequence[Any], lossless: bool
) -> _Converter:
    if origin is tuple and arguments[-1] is not Ellipsis:
        items = [_get_converter(argument, lossless) for argument in arguments]
        return _Converter(
            lambda value, buffers: [
                item.encode(element, buffers) for item, element in zip(items, value, strict=True)
            ],
            lambda data, buffers: tuple(
                item.decode(element, buffers) for item, element in zip(items, data, strict=True)
            ),
        )
    encode_item, decode_item = _get_converter(arguments[0], lossless)
    container = list if origin is list else tuple
    return _Converter(
        lambda value, buffers: [encode_item(element, buffers) for element in value],
        lambda data, buffers: container([decode_item(element, buffers) for element in data]),
    )


@cache
def _get_converter(hint: Any, lossless: bool) -> _Converter:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in (str, int, float, bool, Any):
        return _SCALAR
    if hint is np.ndarray:
        return _Converter(_encode_array, _decode_array)
    if hint is Path:
        return _Converter(lambda value, _: str(value), lambda data, _: Path(data))
    if isinstance(hint, type) and is_dataclass(hint):
        return _create_dataclass_converter(hint, lossless)
    if origin in (Union, UnionType):
        return _create_union_converter(arguments, lossless)
    if origin in (dict, Mapping):
        return _create_mapping_converter(arguments[0], arguments[1], lossless)
    if origin in (tuple, list, Sequence):
        return _create_sequence_converter(origin, arguments, lossless)
    raise TypeError(f"the codec does not support the type hint {hint!r}")
