"""The table of extractors. Nodes, commands, launch files and the reference all go by it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from trt_frontend.backend.network import Network
from trt_frontend.features.extractor import Extractor, ExtractorParameters
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.features.superpoint.network import SuperPointNetwork
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.xfeat.extractor import XFeatExtractor
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.features.xfeat.parameters import XFeatParameters


class ExtractorType(NamedTuple):
    """`title` is its name in prose. `create` takes the fields of `parameters` by name.

    `network` describes a learned extractor's network, for `build-engine` and `doctor --model`.
    If its default weights are `non_commercial`, no command fetches them unless it is chosen.
    """

    title: str
    parameters: type[ExtractorParameters]
    create: Callable[..., Extractor[Any]]
    network: type[Network[Any, Any]] | None = None
    non_commercial: bool = False


EXTRACTORS = {
    "orb": ExtractorType("ORB", OrbParameters, OrbExtractor),
    "superpoint": ExtractorType(
        "SuperPoint",
        SuperPointParameters,
        SuperPointExtractor,
        SuperPointNetwork,
        non_commercial=True,
    ),
    "xfeat": ExtractorType("XFeat", XFeatParameters, XFeatExtractor, XFeatNetwork),
}
