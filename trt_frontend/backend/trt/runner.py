"""An engine from host arrays to host arrays, for a network with no kernels around it."""

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.graphs import Replay, capture_graph
from trt_frontend.backend.models import Tensors
from trt_frontend.backend.trt.engine import Engine


class Runner:
    """Unlike `Engine.run`, it keeps its buffers. An engine for one size runs as a CUDA graph."""

    def __init__(self, engine: Engine) -> None:
        limits = {spec.name: spec.limits for spec in engine.inputs if spec.limits}
        self._shapes = {name: usual for name, (_, usual, _) in limits.items()}
        with gpu():
            self._stream = Stream()
            self._binding = engine.bind(self._shapes, self._stream)
            self._launch: Replay = self._binding.enqueue
            if all(smallest == largest for smallest, _, largest in limits.values()):
                self._launch = capture_graph(self._stream, self._binding.enqueue)

    def run(self, inputs: Tensors) -> Tensors:
        binding, shapes = self._binding, {name: each.shape for name, each in inputs.items()}
        with gpu():
            if shapes != self._shapes:
                self._shapes = {}  # unknown, if the engine refuses these
                binding.resize(shapes)
                self._shapes = shapes
            for name, tensor in binding.inputs.items():
                tensor.write(inputs[name], self._stream)
            self._launch()
            return {name: each.read(self._stream) for name, each in binding.outputs.items()}
