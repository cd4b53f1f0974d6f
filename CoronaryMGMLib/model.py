"""A trained model: the image network and the matcher's network, in one file."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .errors import CoronaryMGMError, format_error
from .matching.network import MatcherShape, MatchNetwork
from .measuring.lesion_score import LesionScore
from .segmentation.network import NetworkShape, VesselNetwork
from .segmentation.thresholds import Thresholds
from .storage.arrays import compute_digest, read_arrays, write_arrays
from .tensors import to_arrays, to_tensor

_FORMAT = ("model", 4)


def _read_thresholds(metadata: dict[str, Any]) -> dict[str, Thresholds]:
    """Return the thresholds per extent. Version 2 stores only 'whole', and version 1 none."""
    if "thresholds" in metadata:
        return {extent: Thresholds(**values) for extent, values in metadata["thresholds"].items()}
    whole = metadata.get("outline", {"faintest": 0.12, "edge_share": 0.6})
    return {"whole": Thresholds(whole["faintest"], whole["edge_share"]), "focus": Thresholds(0.12)}


def _to_stored_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    """Return the state of `network` as stored: weight matrices in float16."""
    return to_arrays(
        {
            name: value.half() if value.ndim > 1 else value
            for name, value in network.state_dict().items()
        }
    )


def compute_network_id(network: VesselNetwork) -> str:
    """Hash the weights. A library's descriptors are valid only for the same hash."""
    return compute_digest(_to_stored_arrays(network))


@dataclass(frozen=True)
class Model:
    image: VesselNetwork
    matcher: MatchNetwork
    lesions: LesionScore = field(default_factory=LesionScore)

    def _combine_networks(self) -> nn.Module:
        return nn.ModuleDict({"image": self.image, "matcher": self.matcher})

    @property
    def id(self) -> str:
        return compute_digest(_to_stored_arrays(self._combine_networks()))

    def save(self, path: Path) -> None:
        shapes = {"image": asdict(self.image.shape), "matcher": asdict(self.matcher.shape)}
        metadata = shapes | {
            "thresholds": {name: asdict(x) for name, x in self.image.thresholds.items()},
            "lesions": asdict(self.lesions),
        }
        write_arrays(path, *_FORMAT, _to_stored_arrays(self._combine_networks()), metadata)

    @staticmethod
    def load(path: Path, device: torch.device | str = "cpu") -> Model:
        arrays, metadata = read_arrays(path, *_FORMAT)
        try:
            model = Model(
                VesselNetwork(NetworkShape(**metadata["image"])),
                MatchNetwork(MatcherShape(**metadata["matcher"])),
                LesionScore(**metadata.get("lesions", {})),
            )
            model.image.thresholds = _read_thresholds(metadata)
            model._combine_networks().load_state_dict(
                {name: to_tensor(array) for name, array in arrays.items()}
            )
        except (KeyError, TypeError, RuntimeError) as error:
            raise CoronaryMGMError(
                f"{path}: the model's weights do not fit its networks: {format_error(error)}"
            ) from error
        model._combine_networks().eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return model
