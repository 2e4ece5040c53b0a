"""From XFeat's checkpoint to an ONNX graph."""

import numpy as np

from trt_frontend.backend.models.state_dict import StateDict
from trt_frontend.backend.models.weights import Weights
from trt_frontend.errors import ModelError
from trt_frontend.features.xfeat.graphs import BLOCKS, LAYERS, Floats, whole_graph

FIRST_KEY = "block1.0.layer.0.weight"
_BATCH_NORM_EPSILON = 1e-5


def build_onnx(weights: Weights) -> bytes:
    if any(name.startswith("matcher.") for name in weights.tensors):
        # Its copy of XFeat has other batch-norm statistics, and finds a fifth fewer matches.
        raise ModelError(f"{weights.path} is the matcher's checkpoint: XFeat's is xfeat.pt")
    state, layers = StateDict(weights, "XFeat", FIRST_KEY), {}
    for name, layer in LAYERS.items():
        if layer.is_plain:
            kernel = state.read(f"{name}.weight", *layer.shape)
            layers[name] = kernel, state.read(f"{name}.bias", len(kernel))
        else:
            layers[name] = _folded(state, f"{name}.layer", layer.shape)
    for name, units in BLOCKS.items():
        if f"{name}.{len(units)}.layer.0.weight" in state:
            raise state.unlike(f"{name} has more layers")
    return whole_graph(layers)


def _folded(state: StateDict, name: str, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return the kernel and bias of a convolution with its batch norm."""
    # Forks add these, and would load without them and answer wrongly.
    for key in f"{name}.0.bias", f"{name}.1.weight":
        if key in state:
            raise state.unlike(f"it adds {key}")
    kernel = state.read(f"{name}.0.weight", *shape)
    mean, variance = (state.read(f"{name}.1.running_{k}", shape[0]) for k in ("mean", "var"))
    if (variance < 0).any():
        raise state.unlike(f"{name}.1.running_var is negative")
    scale = 1 / np.sqrt(variance + np.float32(_BATCH_NORM_EPSILON))
    scaled = np.asarray(kernel * scale[:, None, None, None], np.float32)
    return scaled, np.asarray(-mean * scale, np.float32)
