"""How LightGlue's network is fetched, read and run."""

import contextlib
import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from trt_frontend.backend.models import InputSpec, Model, Tensors, read_model
from trt_frontend.backend.models.download import PublishedFile, fetch_weights
from trt_frontend.backend.models.weights import is_weights_file, read_weights
from trt_frontend.backend.network import Network, Rewrite, Runtime
from trt_frontend.backend.onnx.cpu_network import UnloadableError, cached_run
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.backend.trt.verification import Check
from trt_frontend.errors import ModelError, ParameterError
from trt_frontend.features.descriptors import unit_length
from trt_frontend.features.lightglue import layout
from trt_frontend.features.lightglue.parameters import LightGlueParameters
from trt_frontend.features.xfeat.network import PUBLISHER_URL
from trt_frontend.storage import user_path

WEIGHTS = PublishedFile(
    PUBLISHER_URL,
    "xfeat-lighterglue.pt",
    10820795,
    "766102df37f11189efe5b0811d1f47c72b22629b79bfabfcfff9d2a2f84654b8",
)
_PROBE_KEYPOINTS, _PROBE_ROLL = 100, 7
_ODD_COUNTS = 59, 53  # which no other axis of a network has
_SAME_SCORES = 0.01
_JUDGED_QUANTILE = 0.75
"""Random descriptors leave a few matches in the balance, which float16's rounding then tips."""

Run = Callable[[Tensors], Tensors]

_log = logging.getLogger(__name__)


class LightGlueNetwork(Network[LightGlueParameters, layout.InputLayout]):
    title = "LightGlue"
    suits_cpu = True
    engine_options = *Network.engine_options, "layers", "max_keypoints"

    @staticmethod
    def read(parameters: LightGlueParameters) -> Model:
        from trt_frontend.features.lightglue.checkpoint import build_onnx  # which imports onnx

        if parameters.precision == "int8":
            raise LightGlueNetwork.no_int8()
        path = user_path(parameters.model)
        if not parameters.model:
            weights = fetch_weights(WEIGHTS, parameters.offline)
        elif is_weights_file(path):
            weights = read_weights(path)
        elif parameters.layers:
            raise ParameterError(f"layers is for a checkpoint: those of {path} are fixed")
        else:
            return read_model(path)
        return Model(weights.path.name, build_onnx(weights, parameters.layers))

    def recognise_inputs(self, specs: list[InputSpec]) -> layout.InputLayout:
        return layout.recognise_inputs(self.model.name, specs, self.parameters.max_keypoints)

    def sample(self) -> Tensors:
        return self.inputs.tensors(*self._probe())

    def check(self) -> Check:
        """Outputs may be lists of any length, or logs of next to nothing: compare the matches."""
        counts = self._fed(*self._probe())

        def errors(found: Tensors, expected: Tensors) -> dict[str, float]:
            ours, theirs = (
                layout.read_assignment(self.model.name, n, counts) for n in (found, expected)
            )
            return {"matches": ours.error_from(theirs, _JUDGED_QUANTILE)}

        return Check(self.sample, errors)

    def load_engine(self, *, may_rewrite: bool = True) -> Engine:
        if not self.model.is_engine:
            with contextlib.suppress(UnloadableError):  # a model for TensorRT alone
                self._require_known_answer(partial(cached_run, self.model))  # before a long build
        return super().load_engine(may_rewrite=may_rewrite)

    def rewrite(self) -> Rewrite | None:
        """Offer the graph of padded.py, if it answers as the model does."""
        from trt_frontend.backend.onnx.half import to_float  # which imports onnx
        from trt_frontend.features.lightglue.padded import padded_graph

        if any(side.fixed_count for side in self.inputs.sides):
            return None
        # These lie off the centre, where padding would move a graph that goes by their extent.
        first, second = (
            each._replace(keypoints=each.keypoints * np.float32(0.45)).take(slice(count))
            for each, count in zip(self._probe(), _ODD_COUNTS, strict=True)
        )
        exact = Model(self.model.name, to_float(self.model.content))
        padded = layout.padded_tensors(first, second, layout.PADDED_SIZES[0])
        try:
            expected = self.assign(partial(cached_run, exact), first, second)
            model = padded_graph(
                exact, self.inputs, self.inputs.tensors(first, second), _ODD_COUNTS
            )
            found = model and layout.read_padded(cached_run(model, padded), _ODD_COUNTS)
        except ModelError as error:
            _log.debug("%s cannot be padded: %s", self.model.name, error)
            model = found = None
        if not (model and found and found.error_from(expected, 1) < _SAME_SCORES):
            _log.info("%s cannot be padded, so it runs with no CUDA graph", self.model.name)
            return None

        def errors(*both: Tensors) -> dict[str, float]:
            ours, theirs = (layout.read_padded(each, (_PROBE_KEYPOINTS,) * 2) for each in both)
            return {"matches": ours.error_from(theirs, _JUDGED_QUANTILE)}

        sample = partial(layout.padded_tensors, *self._probe(), layout.PADDED_SIZES[0])
        return Rewrite(model, self.inputs.padded_profile, Check(sample, errors))

    def assign(self, run: Run, first: layout.Points, second: layout.Points) -> layout.Assignment:
        """Each image needs a keypoint, and at most the graph's fixed count."""
        rows, columns = len(first.keypoints), len(second.keypoints)
        outputs = run(self.inputs.tensors(first, second))
        a, b, scores = layout.read_assignment(self.model.name, outputs, self._fed(first, second))
        real = np.flatnonzero((a >= 0) & (a < rows) & (b >= 0) & (b < columns))
        # Ties, and graphs that leave the mutual test to their caller, name a column twice.
        real = real[np.argsort(-scores[real], kind="stable")]
        kept = real[np.unique(b[real], return_index=True)[1]]
        return layout.Assignment(a[kept], b[kept], scores[kept])

    def describe(self, runtime: Runtime) -> str:
        self._require_known_answer(runtime.run)
        return f"matches descriptors of {self.inputs.dimensions} dimensions"

    def _require_known_answer(self, run: Run) -> None:
        """Shapes alone cannot tell which image a tensor is for, so try a known answer."""
        first, second = self._probe()
        a, b, scores = self.assign(run, first, second)
        count = len(first.keypoints)
        is_right = ((a + _PROBE_ROLL) % count == b) & (scores > 0) & (scores < 1.01)
        if is_right.sum() < count / 4:
            raise ModelError(
                f"{self.model.name} does not answer as LightGlue does: it matches {is_right.sum()} "
                f"of {count} keypoints with their own copies. Pass the checkpoint instead."
            )

    def _fed(self, first: layout.Points, second: layout.Points) -> tuple[int, int]:
        ours, theirs = (side.fixed_count for side in self.inputs.sides)
        return ours or len(first.keypoints), theirs or len(second.keypoints)

    def _probe(self) -> tuple[layout.Points, layout.Points]:
        count = min(
            _PROBE_KEYPOINTS, *(side.fixed_count or _PROBE_KEYPOINTS for side in self.inputs.sides)
        )
        random, size = np.random.default_rng(0), np.array([640, 480], np.float32)
        keypoints = random.random((count, 2), np.float32) * size
        descriptors = unit_length(
            random.standard_normal((count, self.inputs.dimensions), np.float32)
        )
        rolled = np.roll(np.arange(count), _PROBE_ROLL)
        return (
            layout.Points(keypoints, descriptors, size),
            layout.Points(keypoints[rolled], descriptors[rolled], size),
        )
