"""The public LightGlue matcher."""

import logging
import os
from dataclasses import replace

from trt_frontend.backend.devices import Processor
from trt_frontend.backend.network import Runtime
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.backend.trt.runner import Runner
from trt_frontend.errors import DescriptorError, ParameterError
from trt_frontend.features.lightglue.cuda import CudaLightGlue
from trt_frontend.features.lightglue.host import HostLightGlue, no_matches
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import MAX_KEYPOINTS, LightGlueParameters
from trt_frontend.features.matching.matcher import require_matchable
from trt_frontend.features.matching.query import Regions
from trt_frontend.features.xfeat.layout import DIMENSIONS
from trt_frontend.results import Features, Matches

_log = logging.getLogger(__name__)


class LightGlueMatcher(Processor[LightGlueParameters, CudaLightGlue | HostLightGlue]):
    """LightGlue on TensorRT, or on ONNX Runtime where there is no GPU.

    `model` is XFeat's LighterGlue checkpoint, an ONNX file or an engine. The default is that
    checkpoint (Apache-2.0), which is downloaded once. Further keyword arguments are the fields of
    `LightGlueParameters`. `extractor` names the extractor whose features it takes, and
    `dimensions` is their descriptors' length.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: str = LightGlueParameters.device,
        **options: object,
    ) -> None:
        parameters = LightGlueParameters.create(dict(options, model=model or "", device=device))
        network = LightGlueNetwork.open(parameters)
        runtime = network.load(parameters.device)
        self._network, self.dimensions = network, network.inputs.dimensions
        self.extractor = "xfeat" if self.dimensions == DIMENSIONS else "superpoint"
        pipeline = _pipeline_for(runtime, network)
        super().__init__(parameters, pipeline, runtime.device, runtime.description)

    def match(
        self,
        first: Features,
        second: Features,
        *,
        ratio: float = 1.0,
        mutual: bool = True,
        max_distance: float | None = None,
        regions: Regions | None = None,
    ) -> Matches:
        """Match two images' features by their descriptors and positions.

        Positions are taken relative to `image_size`, or to the keypoints' own extent where that is
        None. The arguments are those of `Matcher.match`, but `ratio` and `mutual` have no effect:
        matches are always mutual, and `min_score` does the ratio test's job. `max_distance` and
        `regions` drop matches afterwards.
        """
        self._require_usable(first)
        self._require_usable(second)
        limit = require_matchable(first, second, ratio, max_distance, regions)
        with self._lock:
            pipeline = self._open_pipeline()
            if not (len(first) and len(second)):
                return no_matches()
            if (
                self.device == "cuda"
                and max(len(first), len(second)) > self._network.inputs.capacity
            ):
                pipeline = self._pipeline = self._enlarged() or pipeline
            found = pipeline.match(first, second, self.parameters.min_score, limit)
        if not regions:
            return found
        kept = regions.contain(slice(None))[found.first, found.second]
        return Matches(found.first[kept], found.second[kept], found.distances[kept])

    def hold(self, features: Features) -> Features:
        """As `Matcher.hold`. The upload is little beside the network, so nothing is kept."""
        return features

    def _enlarged(self) -> CudaLightGlue | HostLightGlue | None:
        """Return None if the model itself sets the counts."""
        model, inputs = self._network.model, self._network.inputs
        if model.is_engine or all(side.fixed_count for side in inputs.sides):
            return None
        _log.warning(
            "an image has over %d keypoints, so LightGlue changes to an engine for %d: set its "
            "max_keypoints to that, to have it from the start",
            inputs.capacity,
            MAX_KEYPOINTS,
        )
        network = LightGlueNetwork(model, replace(self.parameters, max_keypoints=MAX_KEYPOINTS))
        pipeline = _pipeline_for(network.load_engine(), network)
        self._network = network
        return pipeline

    def _require_usable(self, features: Features) -> None:
        if not isinstance(features, Features):
            raise DescriptorError(
                f"LightGlue needs Features, with their positions, not {type(features).__name__}"
            )
        kind, shape = features.descriptor_kind, (len(features), self.dimensions)
        if not kind.startswith(f"{self.extractor}_") or features.descriptors.shape != shape:
            raise DescriptorError(
                f"{self._network.model.name} matches {self.extractor} descriptors of {shape[1]} "
                f"dimensions; these are {kind}, {features.descriptors.shape} for {shape[0]} "
                f"keypoints. Use the {self.extractor} extractor, or Matcher."
            )
        if len(features) > MAX_KEYPOINTS:
            raise ParameterError(
                f"LightGlue takes up to {MAX_KEYPOINTS} keypoints an image, not {len(features)}: "
                "lower max_keypoints"
            )
        if features.keypoints.shape != (len(features), 2):
            raise ParameterError(f"keypoints must be N x 2, not {features.keypoints.shape}")


def _pipeline_for(runtime: Runtime, network: LightGlueNetwork) -> CudaLightGlue | HostLightGlue:
    if isinstance(runtime, Engine) and network.is_rewritten:
        return CudaLightGlue(runtime, network.inputs.dimensions)
    network.describe(runtime)  # which refuses a graph that it would misread
    return HostLightGlue(
        Runner(runtime).run if isinstance(runtime, Engine) else runtime.run, network
    )
