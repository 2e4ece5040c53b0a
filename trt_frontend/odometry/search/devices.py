"""The odometry's parts that have a twin on each device."""

from functools import partial
from typing import NamedTuple

from trt_frontend.features.matching import Matcher
from trt_frontend.odometry.adjusting.task import Adjuster
from trt_frontend.odometry.cuda.adjuster import CudaAdjuster
from trt_frontend.odometry.cuda.locator import CudaLocator
from trt_frontend.odometry.locating.fit import Refine, refine
from trt_frontend.tracking import stereo
from trt_frontend.tracking.flow.cpu import CpuFlow
from trt_frontend.tracking.flow.cuda import CudaFlow
from trt_frontend.tracking.flow.cuda_stereo import CudaStereo
from trt_frontend.tracking.flow.method import Flow


class Devices(NamedTuple):
    """Use them inside `with flow`. Only a GPU has the last two."""

    matcher: Matcher
    flow: Flow
    search: stereo.Search
    refine: Refine
    locator: CudaLocator | None = None
    adjuster: Adjuster | None = None

    @classmethod
    def cpu(cls) -> "Devices":
        flow = CpuFlow()
        return cls(Matcher("cpu"), flow, partial(stereo.by_search, flow), refine)

    @classmethod
    def gpu(cls) -> "Devices":
        with (flow := CudaFlow()):
            locator = CudaLocator(flow)
            parts = CudaStereo(flow), locator.refine, locator, CudaAdjuster(flow)
        return cls(Matcher("cuda"), flow, *parts)
