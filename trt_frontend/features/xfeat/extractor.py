"""The public XFeat extractor."""

import os

from trt_frontend.backend.trt.engine import Engine
from trt_frontend.features.descriptors import descriptor_kind
from trt_frontend.features.extractor import Extractor
from trt_frontend.features.xfeat.cpu import CpuXFeat
from trt_frontend.features.xfeat.cuda import CudaXFeat
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.features.xfeat.parameters import XFeatParameters


class XFeatExtractor(Extractor[XFeatParameters]):
    """XFeat on TensorRT, or on ONNX Runtime where there is no GPU.

    `model` is a checkpoint, an ONNX file or an engine. The default is the publisher's checkpoint
    (Apache-2.0), which is downloaded once. Further keyword arguments are the fields of
    `XFeatParameters`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        max_keypoints: int = XFeatParameters.max_keypoints,
        device: str = XFeatParameters.device,
        **options: object,
    ) -> None:
        parameters = XFeatParameters.create(
            dict(options, model=model or "", max_keypoints=max_keypoints, device=device)
        )
        network = XFeatNetwork.open(parameters)
        runtime = network.load(parameters.device)
        pipeline = (
            CudaXFeat(runtime, network)
            if isinstance(runtime, Engine)
            else CpuXFeat(runtime, network)
        )
        self.weights_id: str = network.model.metadata["weights_id"]
        kind = descriptor_kind("xfeat", parameters.descriptor_type, self.weights_id)
        super().__init__(parameters, pipeline, kind, runtime.device, runtime.description)
