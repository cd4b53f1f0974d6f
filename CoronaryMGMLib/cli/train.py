"""`coronary-mgm train`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields, replace

from ..options import Options
from ..resources import MODEL_NAME
from ..tensors import select_device
from ..training.loop import DeadlineError
from ..training.recipe import Training
from ..training.settings import CPU_RECIPE, FINE_TUNING_RECIPE, GPU_RECIPE


def run(arguments: Namespace) -> int:
    device = select_device(arguments.device)
    recipe = GPU_RECIPE if device.type == "cuda" else CPU_RECIPE
    if arguments.fine_tune or arguments.model:
        model_path = Options(model=arguments.model).model_path
        recipe = replace(FINE_TUNING_RECIPE, start_from=str(model_path))
    values = {field.name: getattr(arguments, field.name, None) for field in fields(recipe)}
    recipe = replace(recipe, **{name: value for name, value in values.items() if value is not None})
    try:
        Training(arguments.out, recipe, device, arguments.minutes).run(arguments.datasets)
    except DeadlineError:
        print("Time is up, and the work so far is saved. Run the same command to go on.")
    else:
        print(
            f"Wrote {arguments.out / MODEL_NAME} and its templates. "
            f"Use them with --model {arguments.out}"
        )
    return 0
