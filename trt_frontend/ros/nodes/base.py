"""The base of every node: parameters, transitions, frames, diagnostics and faults."""

import contextlib
import math
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from trt_frontend.backend.cuda.faults import is_fatal, memory_remark
from trt_frontend.backend.trt.builder import stop_event
from trt_frontend.errors import FrontendError, ParameterError, RosError
from trt_frontend.parameters import P, Parameters
from trt_frontend.ros.logs import as_text, node_logger
from trt_frontend.ros.nodes.bond import Bond
from trt_frontend.ros.nodes.declarations import declare, live_changes
from trt_frontend.ros.nodes.health import Health
from trt_frontend.ros.nodes.inputs import Inputs
from trt_frontend.ros.nodes.parameters import NodeParameters
from trt_frontend.ros.nodes.worker import Worker
from trt_frontend.ros.transport import rclpy_internals
from trt_frontend.ros.transport.channels import Hub, Output
from trt_frontend.ros.transport.mismatches import mismatches_of
from trt_frontend.ros.transport.progress import Progress, ProgressReporter
from trt_frontend.ros.transport.subscriptions import lossless_qos
from trt_frontend.synchronizer import Bundle

Options = TypeVar("Options", bound=NodeParameters)

QUICK_S = 0.005

_DIAGNOSTICS_S = 1.0
_LIVE_OUTPUT_DEPTH = 10


class FrontendNode(LifecycleNode, Generic[Options]):  # type: ignore[misc]
    """A lifecycle node around one stage. Subclasses implement `load` and `subscribe`.

    Nodes with the same `hub` share their topics; by default, those of one rclpy context do.
    Other keyword arguments are those of rclpy's `Node`.
    """

    main_output: ClassVar[str]
    """The topic that two nodes of this kind must not both publish. `{camera}` is a prefix."""
    before_start: Callable[[], None] | None = None
    """For whoever owns the process. It is called at each activation."""

    def __init__(
        self,
        name: str,
        own: type[Options],
        *parameter_sets: type[Parameters],
        hub: Hub | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self.hub = hub or Hub.of(self.context)
        self.health = Health(lambda text: self.get_logger().warning(text))
        self.backend = "none"
        self.facts: dict[str, object] = {}
        """More values for diagnostics."""
        self.fatal_error: str | None = None
        """Why the node has finalised itself: the GPU is lost until the process is restarted."""
        self.unsaved: str | None = None
        """Why a result could not be written before it was freed."""
        self._failure: str | None = None
        self._cannot_start = False
        sets: list[type[Parameters]] = [own, *parameter_sets]
        self._settings = {name: value for each in sets for name, value in each.settings().items()}
        declare(self, self._settings)
        self.add_on_set_parameters_callback(self._check_parameters)
        self.options = self.read_parameters(own)

        self.resources = contextlib.ExitStack()
        """What `load` took, and clean-up frees."""
        self.processor: Any = None
        """The library object that `open_stage` made."""
        self._sources: list[Inputs] = []
        self._received_earlier = self._abandoned = 0
        self._last_frame_s, self._idle_since = math.inf, 0.0
        # Messages arrive on other threads, while transitions run on the worker.
        self.intake, self._polling = threading.RLock(), threading.Lock()
        self._closing = threading.Event()
        self._progress = ProgressReporter(self)
        self._bond: Bond | None = None
        with contextlib.suppress(RosError):  # Nav2 brings the message type with it
            self._bond = None if self.options.autostart else Bond(self)
        self.worker = Worker(name, self._prepare_worker, self._after_frame, self._on_alarm)
        self.report_progress()
        service = rclpy_internals.change_state_service(self)
        self.answer_from_worker(service, partial(self._change_state, service.callback))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # Simulated time stands still until a bag plays.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_DIAGNOSTICS_S, self._diagnose, clock=steady)
        # From the executor, so that the subclass is whole by then.
        self._first_spin = self.create_timer(0.01, self._autostart, clock=steady)

    def load(self) -> None:
        """Configure: make the stage and the outputs."""
        raise NotImplementedError

    def subscribe(self) -> None:
        """Activate: call `open_inputs` for each source of frames."""
        raise NotImplementedError

    def poll(self) -> None:
        """Called a few times a second while the node is active. Messages wait, so be quick."""

    def release_due(self) -> None:
        """Stop waiting for what is overdue. Called at the worker's alarm, with `intake` held."""
        for source in self._sources:
            source.release_due()

    def change_live(self, changes: dict[str, Any]) -> None:
        """Apply live parameters, which have been checked."""
        if stage := self.processor:
            stage.update(**{k: v for k, v in changes.items() if k in stage.parameters.settings()})

    @property
    def state(self) -> str:
        return rclpy_internals.lifecycle_state(self)

    def read_parameters(self, parameter_set: type[P]) -> P:
        names = parameter_set.settings()
        return parameter_set.create({name: self.get_parameter(name).value for name in names})

    def open_stage(self, create: Callable[..., Any], parameter_set: type[Parameters]) -> None:
        """Make the library object that does the work, until the next clean-up."""
        stage = create(**self.read_parameters(parameter_set).as_dict())
        self.processor, self.backend = self.resources.enter_context(stage), stage.backend
        # Thresholds may have been set during a long build.
        stage.update(**self.read_parameters(parameter_set).as_dict())

    def create_output(self, kind: type, topic: str, qos: Any = None) -> Output:
        """Create a reliable publisher, which suits every subscriber, until the next clean-up."""
        depth = _LIVE_OUTPUT_DEPTH + self.options.lossless * self.options.queue_size
        qos = qos or depth
        if self.options.lossless and isinstance(qos, int):
            qos = lossless_qos(qos)
        publisher = self.create_lifecycle_publisher(kind, topic, qos)
        self.resources.callback(self.destroy_lifecycle_publisher, publisher)
        return self.resources.enter_context(contextlib.closing(Output(self.hub, publisher)))

    def open_inputs(self, process: Callable[[Bundle], None], **options: Any) -> Inputs:
        """Add a source of frames, until the node is deactivated. `options` are `Inputs`'s."""
        self._sources.append(Inputs(self, process, **options))
        return self._sources[-1]

    def answer_from_worker(self, service: Any, respond: Callable[[Any], Any]) -> None:
        """Have the worker turn the service's requests into responses, which may take minutes."""
        rclpy_internals.defer_responses(service, self.worker.add_transition, respond)

    def queue_frame(self, source: Inputs, bundle: Bundle) -> None:
        self.queue_frames(source, [bundle], source.capacity)

    def queue_frames(self, source: Inputs, bundles: list[Bundle], capacity: int) -> None:
        receiver = self.hub.receiver
        stands_in = self.is_quick() and receiver.is_calling
        if stands_in:
            receiver.run_next(self.worker.stand_in)
        for bundle in bundles:
            job = partial(self.run_frame, source, bundle)
            if self.worker.add_frame(source, job, capacity, wake=not stands_in):
                self.health.count("dropped")
                if source.capacity > 1 or self.options.lossless:
                    self.health.problem(
                        "the queue overflowed and frames were dropped: play more slowly, raise "
                        "`queue_size`, or use `trt-frontend play`, which waits"
                    )

    def is_quick(self) -> bool:
        """Whether a frame would be done sooner than the worker could be woken and share the GIL."""
        is_short = self._last_frame_s < min(QUICK_S, time.monotonic() - self._idle_since)
        return is_short and not self.options.lossless and self.worker.is_idle and self.may_hurry()

    def may_hurry(self) -> bool:
        """Whether a quick frame may run on the thread that receives, which hears nothing then."""
        return False

    def run_frame(self, source: Inputs, bundle: Bundle) -> None:
        self._last_frame_s, started = math.inf, time.monotonic()
        try:
            source.process(bundle)
        except Exception as error:  # a bad frame costs that frame only
            self.health.count("bad_frames")
            if is_fatal(error):
                self._note_fatal(error)
                self.worker.add_transition(self._enter_error_state)
            else:
                self.health.problem(f"dropped a frame: {_explain(error)}")
        else:
            self.health.finish(bundle.received_at)
            self._idle_since = time.monotonic()
            self._last_frame_s = self._idle_since - started

    def report_progress(self) -> None:
        with self.intake:
            options, sources = self.options, self._sources if self.options.lossless else []
            has_images = sources and sources[0].has_images
            received = self._received_earlier + sources[0].received if has_images else None
            waiting = max((each.synchronizer.in_work for each in sources), default=0)
            backlog = self.worker.backlog + waiting if sources else 0
            name, capacity = self.get_fully_qualified_name(), options.queue_size
            counts = received, backlog, capacity, self._abandoned, self._cannot_start
            progress = Progress(name, options.lossless, self.state, *counts)
            self._progress.report(progress, options.prefixes[0])

    def on_configure(self, state: State) -> TransitionCallbackReturn:
        return self._transition("configure", self._load, undo=self._release)

    def on_activate(self, state: State) -> TransitionCallbackReturn:
        super().on_activate(state)
        return self._transition("activate", self._start, undo=self._stop)

    def on_deactivate(self, state: State) -> TransitionCallbackReturn:
        result = self._transition("deactivate", self._stop)
        super().on_deactivate(state)
        return TransitionCallbackReturn.ERROR if self.fatal_error else result

    def on_cleanup(self, state: State) -> TransitionCallbackReturn:
        return self._transition("clean up", self._release)

    def on_shutdown(self, state: State) -> TransitionCallbackReturn:
        return self._transition("shut down", self._release)

    def on_error(self, state: State) -> TransitionCallbackReturn:
        result = self._transition("recover", self._release)
        return TransitionCallbackReturn.FAILURE if self.fatal_error else result

    def close(self) -> None:
        """Stop the worker, abandoning any engine build, and free everything."""
        self._closing.set()
        self.hub.receiver.remove_poll(self._poll)
        self.worker.stop()
        with self.worker.busy:
            self._release()
        self.hub.remove_node(self)

    def destroy_node(self) -> None:
        self.close()
        super().destroy_node()

    def _load(self) -> None:
        self.options = self.read_parameters(type(self.options))
        self.load()

    def _start(self) -> None:
        if self.before_start:
            self.before_start()
        with self.intake:
            self.subscribe()
            self.get_logger().info(f"listening on {'; '.join(each.name for each in self._sources)}")

    def _stop(self) -> None:
        with self._polling, self.intake:
            self._received_earlier += self._sources[0].received if self._sources else 0
            while self._sources:
                self._sources.pop().close()
            if self._bond:
                self._bond.end()
        self._abandoned += (dropped := self.worker.drop_frames())
        self.health.count("dropped", dropped)

    def _release(self) -> None:
        self._stop()
        self.resources.close()
        self.processor, self.backend, self.facts = None, "none", {}

    def _transition(
        self, verb: str, action: Callable[[], None], undo: Callable[[], None] | None = None
    ) -> TransitionCallbackReturn:
        """rclpy would swallow an exception here, so say what it was."""
        with self.worker.busy:
            try:
                action()
            except Exception as error:
                if not self.fatal_error and is_fatal(error):
                    self._note_fatal(error)
                    return TransitionCallbackReturn.ERROR
                self._failure = as_text(f"cannot {verb}: {_explain(error)}{memory_remark(error)}")
                if not self._closing.is_set():
                    self.get_logger().error(self._failure)
                if undo:
                    undo()
                return TransitionCallbackReturn.FAILURE
        self._failure, self._cannot_start = None, False
        return TransitionCallbackReturn.SUCCESS

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any) -> Any:
        response = ChangeState.Response()
        request.transition.label = as_text(request.transition.label)  # rcl logs an unknown one
        try:
            change(request, response)
        except RuntimeError:  # an invalid transition, which would otherwise end the process
            wanted = request.transition.label or request.transition.id
            self.get_logger().warning(f"refused transition {wanted}: the node is {self.state}")
        self.report_progress()
        return response

    def _autostart(self) -> None:
        def start() -> None:
            success = TransitionCallbackReturn.SUCCESS
            if self.state == "unconfigured" and self.trigger_configure() == success:
                self.trigger_activate()
            self._cannot_start = self._failure is not None
            self.report_progress()

        self._first_spin.cancel()
        self.hub.receiver.add_poll(self._poll)
        if self.get_parameter("autostart").value:
            self.worker.add_transition(start)
        elif self.state == "unconfigured":
            self.get_logger().info("waiting to be configured; `autostart:=true` starts at once")

    def _note_fatal(self, error: Exception) -> None:
        self.fatal_error = as_text(
            f"fatal CUDA error, so this process must be restarted: {_explain(error)}"
        )
        self.get_logger().fatal(self.fatal_error)
        self._publish_diagnostics()

    def _enter_error_state(self) -> None:
        # Only a transition leads there. One from another thread may be under way.
        with contextlib.suppress(RuntimeError):
            self.trigger_deactivate()

    def _prepare_worker(self) -> None:
        node_logger.set(self.get_logger())
        stop_event.set(self._closing)

    def _after_frame(self) -> None:
        if self.options.lossless:
            self.report_progress()

    def _on_alarm(self) -> None:
        with self.intake:
            if self._sources:
                self.release_due()

    def _poll(self) -> None:
        with self._polling:
            if self._closing.is_set():
                return
            with self.intake:
                if self.state == "unconfigured":
                    self.options = self.read_parameters(type(self.options))
                for source in self._sources:
                    source.poll()
                self.report_progress()
            if self._sources and self.state == "active":  # the worker goes on meanwhile
                self.poll()
                if self._bond:
                    self._bond.beat()

    def _check_parameters(self, parameters: list[Any]) -> SetParametersResult:
        try:
            own = self.options.settings()
            self.options.create({each.name: each.value for each in parameters if each.name in own})
            self.change_live(live_changes(self, self._settings, parameters, self.state))
        except ParameterError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _diagnose(self) -> None:
        self.health.note_mismatches(set(mismatches_of(self, self.hub)))
        self._publish_diagnostics()

    def _publish_diagnostics(self) -> None:
        facts = {"state": self.state, "backend": self.backend}
        facts |= {name: as_text(str(value)) for name, value in self.facts.copy().items()}
        failure = self.fatal_error or self._failure
        status = self.health.status(self.get_fully_qualified_name(), facts, failure)
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _explain(error: Exception) -> str:
    if isinstance(error, FrontendError):
        return str(error)
    return "".join(traceback.format_exception(error)).strip()
