"""Fetch a model and build its engine ahead of time, so that nodes start at once."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trt_frontend.backend.cuda.driver import is_out_of_memory
from trt_frontend.backend.devices import require_gpu
from trt_frontend.backend.models import join_header, onnx_inputs, read_model
from trt_frontend.backend.network import Network
from trt_frontend.backend.onnx.calibrated import at_precision
from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.cli import options
from trt_frontend.cli.calibrate import calibrate
from trt_frontend.cli.outputs import check_outputs
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.inputs import is_colour_image
from trt_frontend.detection.network import DetectorNetwork
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.errors import DeviceError, ParameterError
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import LightGlueParameters
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.parameters import Parameters
from trt_frontend.places.global_model import GlobalModel, GlobalNetwork
from trt_frontend.places.parameters import GlobalParameters
from trt_frontend.storage import user_path, write_atomically

DEFAULT_KIND, XFEAT, DETECTOR, GLOBAL = "superpoint", "xfeat", "detector", "global"


class NetworkKind(NamedTuple):
    """`create` makes what runs the network, from the fields of `parameters` by name."""

    parameters: type[Parameters]
    create: Callable[..., Any]
    network: type[Network[Any, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds, offered = _network_kinds(), list(Network.engine_options)
    options.add_parameters(parser, kinds[DEFAULT_KIND].parameters, offered, with_defaults=False)
    parser.add_argument(
        "--kind",
        choices=[name for name in kinds if name != GLOBAL],
        help="Default: XFeat if the model is that, a detector if it takes colour, otherwise "
        "SuperPoint.",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help="Also write the engine to this file, for use as `model`. A name that ends in .onnx "
        "gets the graph instead, calibrated if the precision is int8, and nothing is built.",
    )
    int8 = parser.add_argument_group("int8")
    int8.add_argument("--calibrate", metavar="INPUT", help="A recording from the robot's camera.")
    int8.add_argument("--topic", help="The image topic to read from a bag.")
    int8.add_argument(
        "--max-frames",
        type=options.positive,
        default=100,
        metavar="N",
        help="Frames to take, spread over the recording. Default: 100.",
    )
    for name, kind in kinds.items():
        own = [option for option in kind.network.engine_options if option not in offered]
        options.add_parameters(parser.add_argument_group(name), kind.parameters, own)
        offered += own


def run(arguments: argparse.Namespace) -> int:
    if arguments.calibrate and getattr(arguments, "precision", None) != "int8":
        raise ParameterError("--calibrate needs --precision int8")
    check_outputs(arguments)
    given: dict[str, Any] = {}
    for each in _network_kinds().values():
        given |= options.given_parameters(arguments, each.parameters)
    kind, parameters = _identify(arguments.kind, given)
    output: Path | None = arguments.output
    wants_graph = output is not None and output.suffix.lower() == ".onnx"
    if kind.network.suits_cpu and not output and (problem := _why_no_gpu()):
        return _prepare_for_cpu(kind, parameters, problem)
    model = kind.network.read(parameters)
    if wants_graph and model.is_engine:
        raise ParameterError(f"{model.name} is an engine, which cannot be turned back into ONNX")
    if arguments.calibrate:
        network = kind.network(model, parameters)
        print(calibrate(network, kind.create, arguments, on_cpu=wants_graph))
    model = at_precision(model, parameters.precision)
    content = model.content
    if wants_graph and kind.network.suits_cpu:
        network = kind.network(model, parameters)
        network.describe(network.load("cpu"))  # which refuses another network
    if not wants_graph:
        # An engine file must take the image itself, which a rewritten graph may not.
        plan, verdict = kind.network(model, parameters).build_ahead(may_rewrite=not output)
        size_mb = len(plan.content) / 1e6
        print(f"The engine for {model.name} is ready ({size_mb:.1f} MB), {verdict}")
        # The header keeps what the model says of itself, such as its class names.
        content = join_header(model.metadata, plan.content)
    if output:
        write_atomically(output, content)
        print(f"Wrote {output}")
    return 0


def _why_no_gpu() -> str | None:
    try:
        require_gpu(tensorrt=True)
    except DeviceError as error:
        if is_out_of_memory(error):
            raise
        return str(error)
    return None


def _prepare_for_cpu(kind: NetworkKind, parameters: Any, problem: str) -> int:
    network = kind.network.open(parameters)
    network.describe(network.load("cpu"))  # which refuses another network
    print(f"{network.model.name} is ready for the CPU. No engine is built: {problem}")
    return 0


def _network_kinds() -> dict[str, NetworkKind]:
    kinds = {
        name: NetworkKind(row.parameters, row.create, row.network)
        for name, row in EXTRACTORS.items()
        if row.network
    }
    kinds["lightglue"] = NetworkKind(LightGlueParameters, LightGlueMatcher, LightGlueNetwork)
    kinds[DETECTOR] = NetworkKind(DetectorParameters, Detector, DetectorNetwork)
    kinds[GLOBAL] = NetworkKind(GlobalParameters, GlobalModel, GlobalNetwork)
    return kinds


def _identify(name: str | None, given: dict[str, Any]) -> tuple[NetworkKind, Any]:
    """Return the kind of the model that the options name, and that kind's parameters."""
    EngineParameters.create({k: v for k, v in given.items() if k in EngineParameters.settings()})
    remedy = "drop it, or say what the model is with --kind or --global-model"
    if given.get("global_model"):
        if name or "model" in given:
            raise ParameterError("--global-model takes no --model or --kind: build one at a time")
        name, remedy = GLOBAL, "drop it"
    name = name or _kind_of(given.get("model", ""))
    kind = _network_kinds()[name]
    if foreign := sorted(set(given) - set(kind.network.engine_options)):
        option = foreign[0].replace("_", "-")
        raise ParameterError(f"--{option} is no option of a {name} model: {remedy}")
    return kind, kind.parameters.create(given)


def _kind_of(path: str) -> str:
    if path and XFeatNetwork.recognises(user_path(path)):
        return XFEAT
    return DETECTOR if _takes_colour(path) else DEFAULT_KIND


def _takes_colour(path: str) -> bool:
    if Path(path).suffix.lower() != ".onnx":
        return False
    return any(map(is_colour_image, onnx_inputs(read_model(Path(path)))))
