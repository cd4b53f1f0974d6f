"""Device selection, and all conversion between numpy and torch.

DLPack is used because Slicer on macOS pairs numpy 2 with a torch that was built for numpy 1.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from .errors import CoronaryMGMError


def to_tensor(array: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    return torch.from_dlpack(np.array(array, order="C")).to(device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return np.from_dlpack(tensor.detach().cpu())


def transfer_to_host(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """Copy `tensors` of one dtype and device to numpy arrays, in a single transfer."""
    flat = to_array(torch.cat([tensor.flatten() for tensor in tensors]))
    parts = np.split(flat, np.cumsum([tensor.numel() for tensor in tensors[:-1]]))
    return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: to_array(tensor) for name, tensor in tensors.items()}


def select_device(name: str) -> torch.device:
    """Resolve 'auto', 'cpu' or 'cuda'."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise CoronaryMGMError(f"device is {name!r}, but torch finds no usable CUDA GPU")
    return torch.device("cuda")


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, which is disabled if `device` lacks bfloat16."""
    is_cpu = device.type == "cpu"
    # Slicer on an Intel Mac has torch 2.2, which lacks this query.
    has_cpu_support = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    enabled = has_cpu_support() if is_cpu else torch.cuda.is_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled)
