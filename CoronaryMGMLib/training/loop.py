"""A seeded, resumable optimisation loop with a deadline."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..storage.arrays import read_arrays, write_arrays
from ..tensors import to_arrays, to_tensor
from .muon import Muon

_CHECKPOINT_FORMAT = ("training checkpoint", 1)
_SAVE_INTERVAL_SECONDS = 60
_REPORT_INTERVAL_STEPS = 20  # reading the loss synchronises a GPU with the host
_PRETRAINED_WEIGHT_DECAY = 0.05


class DeadlineError(Exception):
    """The deadline has passed. The work so far is saved."""


@dataclass(frozen=True)
class Schedule:
    """One stage of training. `deadline` is on the clock of `time.monotonic`."""

    checkpoint: Path
    step_count: int
    peak_rate: float
    seed: int = 0
    deadline: float = float("inf")

    def compute_rate(self, step: int) -> float:
        """A short warm-up, a plateau, and a linear decay over the last 60 %."""
        progress = (step + 0.5) / self.step_count
        return self.peak_rate * min(progress / 0.02, 1, (1 - progress) / 0.6)


def create_rng(*seeds: int) -> np.random.Generator:
    """Return a generator for `seeds`, and seed torch's from it."""
    rng = np.random.default_rng(seeds)
    torch.manual_seed(int(rng.integers(2**31)))
    return rng


class _Optimisers:
    """Muon for hidden matrices; AdamW for heads, biases, norms and weights with a rate factor."""

    def __init__(self, network: nn.Module, rate_factors: Mapping[str, float]) -> None:
        hidden, groups = [], defaultdict(list)
        for name, weight in network.named_parameters():
            if name in rate_factors:
                decay = _PRETRAINED_WEIGHT_DECAY * (weight.ndim > 1 and name.endswith("weight"))
                groups[rate_factors[name], decay].append(weight)
            elif weight.ndim > 1 and "head" not in name:
                hidden.append(weight)
            else:
                groups[1, 0].append(weight)
        adam_groups = [
            {"params": weights, "rate_factor": factor, "weight_decay": decay}
            for (factor, decay), weights in groups.items()
        ]
        self._optimisers = Muon(hidden), torch.optim.AdamW(adam_groups, betas=(0.9, 0.99))

    def step(self, rate: float) -> None:
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group.get("rate_factor", 1)
            optimiser.step()

    def get_state(self) -> dict[str, Tensor]:
        return {
            f"optimiser/{optimiser_index}/{weight_index}/{name}": value
            for optimiser_index, optimiser in enumerate(self._optimisers)
            for weight_index, values in optimiser.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore_state(self, tensors: dict[str, Tensor]) -> None:
        states = [optimiser.state_dict() for optimiser in self._optimisers]
        for key, value in tensors.items():
            _, optimiser_index, weight_index, name = key.split("/")
            states[int(optimiser_index)]["state"].setdefault(int(weight_index), {})[name] = value
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)


def fit_network(
    network: nn.Module,
    compute_loss: Callable[[np.random.Generator, int], Tensor],
    schedule: Schedule,
    rate_factors: Mapping[str, float] | None = None,
) -> None:
    """Minimise `compute_loss(rng, step)`, from the checkpoint if there is one.

    Each step has its own seed, so interruptions do not change the weights.
    """
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers, first_step = _Optimisers(network, rate_factors or {}), 0
    if schedule.checkpoint.exists():
        arrays, metadata = read_arrays(schedule.checkpoint, *_CHECKPOINT_FORMAT)
        tensors = {name: to_tensor(array) for name, array in arrays.items()}
        network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
        optimisers.restore_state(tensors)
        first_step = metadata["step"]
    steps, losses, save_time = range(first_step, schedule.step_count), [], time.monotonic()
    with tqdm(
        steps, schedule.checkpoint.stem, steps.stop, initial=first_step, mininterval=1
    ) as bar:
        for step in bar:
            loss = compute_loss(create_rng(schedule.seed, step), step)
            network.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimisers.step(schedule.compute_rate(step))
            losses.append(loss.detach())
            if len(losses) == _REPORT_INTERVAL_STEPS:
                bar.set_postfix(loss=f"{torch.stack(losses).mean():.3f}", refresh=False)
                losses.clear()
            now, is_last = time.monotonic(), step + 1 == schedule.step_count
            if is_last or now > min(schedule.deadline, save_time + _SAVE_INTERVAL_SECONDS):
                state = to_arrays(network.state_dict() | optimisers.get_state())
                write_arrays(schedule.checkpoint, *_CHECKPOINT_FORMAT, state, {"step": step + 1})
                save_time = time.monotonic()
            if now > schedule.deadline and not is_last:
                raise DeadlineError
    network.eval()
