"""The public ORB extractor."""

from trt_frontend.backend.devices import choose_gpu
from trt_frontend.features.extractor import Extractor
from trt_frontend.features.orb.cpu import CpuOrb
from trt_frontend.features.orb.cuda import CudaOrb
from trt_frontend.features.orb.parameters import OrbParameters


class OrbExtractor(Extractor[OrbParameters]):
    """ORB-SLAM's kind of ORB features. The CPU and the GPU give identical bytes.

    Further keyword arguments are the fields of `OrbParameters`.
    """

    def __init__(
        self,
        max_keypoints: int = OrbParameters.max_keypoints,
        device: str = OrbParameters.device,
        **options: object,
    ) -> None:
        parameters = OrbParameters.create(dict(options, max_keypoints=max_keypoints, device=device))
        if backend := choose_gpu(parameters.device, "ORB"):
            super().__init__(parameters, CudaOrb(parameters), "orb", "cuda", backend)
        else:
            super().__init__(parameters, CpuOrb(), "orb", "cpu", "CPU")
