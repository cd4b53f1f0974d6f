"""Caches the loaded `Labeller` between inputs. torch is imported on first use."""

from __future__ import annotations

import gc
import sys
from functools import lru_cache
from typing import TYPE_CHECKING

from ..errors import CoronaryMGMError, SetupError
from ..options import Options
from ..storage.model_files import FileStamp, get_file_stamp

if TYPE_CHECKING:
    from .labeller import Labeller


@lru_cache(1)
def _load_labeller(options: Options, stamps: tuple[FileStamp, ...]) -> Labeller:
    """Suspend garbage collection: importing torch and torch-geometric creates no garbage."""
    is_first_load, was_enabled = f"{__package__}.labeller" not in sys.modules, gc.isenabled()
    gc.disable()
    try:
        from .labeller import Labeller

        labeller = Labeller(options)
        if is_first_load:
            gc.freeze()
        return labeller
    except CoronaryMGMError as error:
        raise SetupError(error) from error
    finally:
        if was_enabled:
            gc.enable()


def get_cached_labeller(options: Options) -> Labeller:
    """Return the previous `Labeller`, unless `options` or the files that they name have changed."""
    paths = options.model_path, *options.library_paths
    return _load_labeller(options, tuple(map(get_file_stamp, paths)))
