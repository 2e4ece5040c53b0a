"""Fetch SuperPoint's weights and build its engine ahead of time, so that nodes start at once."""

import argparse
from pathlib import Path

from trt_frontend.backend.engine_parameters import EngineParameters
from trt_frontend.backend.model import join_header
from trt_frontend.cli.options import add_parameters, given_parameters
from trt_frontend.features.superpoint.engine import build_ahead
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.source import load_model
from trt_frontend.storage import write_atomically

ENGINE_OPTIONS = (
    "model",
    "image_size",
    "max_image_size",
    "fixed_size",
    *EngineParameters.settings(),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_parameters(parser, SuperPointParameters, ENGINE_OPTIONS)
    parser.add_argument(
        "-o", "--output", type=Path, help="Also write the engine to this file, for use as `model`."
    )


def run(arguments: argparse.Namespace) -> int:
    parameters = SuperPointParameters.create(given_parameters(arguments, SuperPointParameters))
    model = load_model(parameters.model, parameters.offline)
    plan, verification = build_ahead(model, parameters)
    print(
        f"The engine for {model.name} is ready ({len(plan.content) / 1e6:.1f} MB), {verification}"
    )
    if arguments.output:
        header = {name: model.metadata[name] for name in ("weights_id", "descriptor_sampling")}
        write_atomically(arguments.output, join_header(header, plan.content))
        print(f"Wrote {arguments.output}")
    return 0
