"""What the launch files share: their arguments, the extractor node, and waiting for it."""

# mypy: disable-error-code="import-not-found, import-untyped"

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction, Shutdown, TimerAction
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.ros_adapters import get_ros_node
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState

from trt_frontend.backend.devices import DEVICES
from trt_frontend.errors import ParameterError

Given = Mapping[str, str]
"""The arguments' values by name. `namespace` is absolute."""

_FLAGS = "autostart", "lossless", "use_sim_time"
_FLAG_VALUES = "", "true", "false", "True", "False"
_POLL_S = 0.5


def argument(name: str, default: str | None, description: str, *choices: str) -> Any:
    """A `default` of None makes the argument required."""
    return DeclareLaunchArgument(
        name, default_value=default, description=description, choices=list(choices) or None
    )


def topic_arguments(image: str | None = "image", right_image: str = "") -> list[Any]:
    return [
        argument("image", image, "The image topic, raw or compressed."),
        argument("camera_info", "", "Empty: camera_info beside the image topic."),
        argument("right_image", right_image, "The right image topic of a stereo camera."),
        argument("right_camera_info", "", "Empty: camera_info beside the right image topic."),
    ]


def describe(actions: Callable[[Given], list[Any]], *own_arguments: Any) -> Any:
    """Declare the arguments and run `actions`, in a scope that leaves the parent's untouched."""
    arguments = [
        *own_arguments,
        argument("extractor", "orb", "The node, and its name.", "orb", "superpoint"),
        argument("namespace", "", "Of the node and its relative topics."),
        argument("params_file", "", "Node parameters. The arguments below override it if set."),
        argument("model", "", "SuperPoint's weights."),
        argument("device", "", "Where to run.", "", *DEVICES),
        argument("autostart", "", "Activate with no manager. Default: true.", *_FLAG_VALUES),
        argument("lossless", "", "Queue frames. Default: for recordings.", *_FLAG_VALUES),
        argument("use_sim_time", "", "Follow /clock. Default: for bags.", *_FLAG_VALUES),
    ]

    def resolve(context: Any) -> list[Any]:
        values = context.launch_configurations
        given = {each.name: values[each.name] for each in arguments}
        namespace = posixpath.join("/", values.get("ros_namespace", ""), given["namespace"])
        return actions(given | {"namespace": posixpath.normpath(namespace)})

    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=resolve)])])


def extractor(given: Given, *, required: bool = False, **defaults: bool) -> Any:
    """`defaults` yield to the parameter file, and that to the arguments that are set.

    The launch ends with a `required` node.
    """
    fallbacks: dict[str, object] = {"autostart": True, **defaults}
    if given.get("right_image"):
        fallbacks["cameras"] = "stereo"
    overrides = {name: given[name].lower() == "true" for name in _FLAGS if given[name]}
    return Node(
        package="trt_frontend",
        executable="trt-frontend",
        arguments=["node", given["extractor"]],
        name=given["extractor"],
        exec_name=given["extractor"],
        namespace=given["namespace"],
        # As rules for any node: a dictionary would name this one, and so outrank a `/**` file.
        ros_arguments=[word for name in fallbacks for word in ("-p", f"{name}:={fallbacks[name]}")],
        parameters=[*files(given, "params_file"), overrides | texts(given, "model", "device")],
        remappings=remappings(given),
        on_exit=_end_launch if required else None,
        output="screen",
    )


def remappings(given: Given) -> list[tuple[str, str]]:
    rules = []
    for prefix, side in ("", ""), ("right/", "right_"):
        image, info = given.get(f"{side}image"), given.get(f"{side}camera_info")
        if image:
            camera = posixpath.dirname(image.removesuffix("/compressed"))
            info = info or posixpath.join(camera, "camera_info")
        rules += [(f"{prefix}image", image), (f"{prefix}camera_info", info)]
    return [(ours, theirs) for ours, theirs in rules if theirs]


def texts(given: Given, *names: str) -> dict[str, Any]:
    """Return the arguments that are set as string parameters, safe from being read as YAML."""
    return {name: ParameterValue(given[name], value_type=str) for name in names if given[name]}


def files(given: Given, name: str) -> list[str]:
    """Return the path in an argument, if it is set. launch_ros would go on without a lost file."""
    if not given[name]:
        return []
    path = Path(given[name]).expanduser()
    if not path.exists():
        raise ParameterError(f"{name}:={given[name]} does not exist")
    return [str(path)]


def once_active(given: Given, action: Any) -> Any:
    """Run `action` when the extractor is active.

    This asks, since a node that starts itself can announce it before anybody is listening.
    """
    service = posixpath.join(given["namespace"], given["extractor"], "get_state")

    def poll(context: Any, client: Any = None, reply: Any = None) -> list[Any]:
        if context.is_shutdown:
            return []
        client = client or get_ros_node(context).create_client(GetState, service)
        state = reply.result().current_state.id if reply and reply.done() else None
        if state == State.PRIMARY_STATE_ACTIVE:
            return [action]
        reply = client.call_async(GetState.Request()) if client.service_is_ready() else None
        again = OpaqueFunction(function=poll, args=[client, reply])
        return [TimerAction(period=_POLL_S, actions=[again])]

    return OpaqueFunction(function=poll)


def _end_launch(event: Any, context: Any) -> Any:
    return None if context.is_shutdown else Shutdown(reason="the extractor has ended")
