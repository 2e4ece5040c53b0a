"""The child process that turns ONNX into a plan; builder.py is its parent.

Its one argument is a folder with the files named below. It prints its progress, and exits as soon
as its standard input closes, so that it cannot outlive its parent.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from trt_frontend.backend.trt import tensorrt_versions as versions
from trt_frontend.backend.trt.tensorrt_library import failure, load_plugins, logger
from trt_frontend.errors import EngineError, FrontendError

REQUEST, MODEL, TIMINGS, PLAN, ERROR = "request.json", "model.onnx", "timings", "plan", "error"


def locate(reason: str, node: int, content: bytes) -> str:
    """Name the node that the parser failed on. 8.6 gives only its index, or -1 for none."""
    from trt_frontend.backend.onnx.graph import Graph, describe

    nodes = Graph.load(content).nodes
    return f"at {describe(nodes[node])}: {reason}" if 0 <= node < len(nodes) else reason


def _parse(builder: Any, content: bytes) -> tuple[Any, Any]:
    network = versions.create_network(builder)
    parser = versions.module().OnnxParser(network, logger())
    if not parser.parse(content):
        errors = [parser.get_error(index) for index in range(parser.num_errors)]
        reasons = "; ".join(locate(str(each), each.node(), content) for each in errors)
        raise EngineError(
            f"TensorRT cannot parse it: {reasons}. Export it again with float weights and an "
            'opset that this TensorRT reads, or use device "cpu".'
        )
    return network, parser  # the parser owns the network's weights


def build(folder: Path) -> None:
    from trt_frontend.backend.onnx.half import to_float, to_half, with_half_edges
    from trt_frontend.backend.onnx.rewrites import rewrite_for_tensorrt
    from trt_frontend.backend.onnx.rewrites.older_parser import with_typed_outputs

    request = json.loads((folder / REQUEST).read_text())
    trt = versions.module()
    load_plugins(request["plugin_libraries"])
    precision = request["precision"]
    fixed = {name: tuple(low) for name, (low, _, high) in request["profile"].items() if low == high}
    content = rewrite_for_tensorrt(
        (folder / MODEL).read_bytes(), fixed, reads_opset_18=versions.reads_opset_18()
    )
    content = with_typed_outputs(content)
    if precision != "int8":  # from float32, so that the same layers stay float32 in every model
        content = to_float(content)
    builder = trt.Builder(logger())
    packed = request["packed"]
    # Before 11, TensorRT itself converts at the edges, and would keep some of our casts as copies.
    if precision == "fp16" and (versions.is_strongly_typed() or not packed):
        content = to_half(content)
    if packed and versions.is_strongly_typed():
        content = with_half_edges(content, packed)
    network, _parser = _parse(builder, content)
    versions.pack_tensors(network, packed)

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, request["workspace_mb"] << 20)
    config.builder_optimization_level = request["optimization_level"]
    half, int8 = precision != "fp32", precision == "int8"
    versions.configure(config, half=half, int8=int8, has_gpu=request["has_gpu"])
    if request["dla_core"] >= 0:
        versions.use_dla(builder, config, request["dla_core"])
    profile = builder.create_optimization_profile()
    for name, shapes in request["profile"].items():
        profile.set_shape(name, *shapes)
    config.add_optimization_profile(profile)
    if versions.has_timing_cache():
        timings = config.create_timing_cache((folder / TIMINGS).read_bytes())
        if timings is None or not config.set_timing_cache(timings, False):
            timings = config.create_timing_cache(b"")  # the stored one is for another device
            config.set_timing_cache(timings, False)
    _monitor = versions.watch_progress(config, lambda step: print(step, flush=True))

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise failure(
            "TensorRT failed", "If memory ran out, ask for smaller inputs or raise workspace_mb."
        )
    (folder / PLAN).write_bytes(bytes(plan))
    if versions.has_timing_cache():
        (folder / TIMINGS).write_bytes(bytes(config.get_timing_cache().serialize()))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    folder = Path(sys.argv[1])
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        build(folder)
    except FrontendError as error:
        (folder / ERROR).write_text(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
