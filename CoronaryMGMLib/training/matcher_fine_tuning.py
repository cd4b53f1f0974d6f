"""Tunes the matcher to a lab's own templates, so that it matches what the lab names alike."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tqdm import tqdm

from ..matching.library import Library
from ..model import Model
from ..tensors import to_arrays
from .graphs import build_queries
from .loop import Schedule
from .matcher import train_matcher
from .samples import Sample

MIN_TEMPLATE_COUNT = 8  # templates
_MAX_QUERY_COUNT = 300  # frames, each a random transform of a case
_MAX_VIEWS_PER_CASE, _STEPS_PER_CASE, _MAX_STEP_COUNT, _PEAK_RATE = 6, 10, 500, 6e-4


def fine_tune_matcher(library: Library, samples: Sequence[Sample], model: Model) -> Library:
    """`samples` are the templates' frames. With few of them, nothing changes."""
    if len(samples) < MIN_TEMPLATE_COUNT:
        return library
    rng, network = np.random.default_rng(0), deepcopy(model.matcher)
    torch.manual_seed(0)
    order = np.tile(rng.permutation(len(samples)), _MAX_VIEWS_PER_CASE)[:_MAX_QUERY_COUNT].tolist()
    queries = [
        x.graph
        for index in tqdm(order, "queries", disable=None)
        for x in build_queries(samples[index], model.image, rng)
    ]
    with TemporaryDirectory() as temporary_directory:
        schedule = Schedule(
            Path(temporary_directory, "tuning"),
            min(_STEPS_PER_CASE * len(samples), _MAX_STEP_COUNT),
            _PEAK_RATE,
        )
        train_matcher(
            network, queries or [x.graph for x in library.templates], library.templates, schedule
        )
    return replace(library, matcher_weights=to_arrays(network.state_dict()))
