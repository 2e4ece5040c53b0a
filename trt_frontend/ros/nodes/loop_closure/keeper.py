"""When the `loop_closure` node's map is loaded and saved."""

import contextlib
import math
import os
from pathlib import Path

from trt_frontend.errors import OutputError
from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.map_writer import MapWriter
from trt_frontend.ros.nodes.loop_closure.parameters import LoopNodeParameters
from trt_frontend.ros.nodes.pacing import Pacer


class MapKeeper:
    """Loads `map_file` into `closer`. With `save_at_exit`, it is ours until `resources` end."""

    def __init__(
        self, closer: LoopCloser, options: LoopNodeParameters, resources: contextlib.ExitStack
    ) -> None:
        self.has_changed = False
        self._closer, self._options = closer, options
        self._writer = MapWriter(options.map_file)
        self.path = self._writer.path
        if options.save_at_exit and not options.localize:
            _require_writable(self.path)
            resources.enter_context(self._writer)
        if os.path.lexists(self.path):
            closer.load(self.path)
        # Frames wait while a map is written, so a large one is written less often.
        self._pacer = Pacer(options.save_every_s or math.inf, waits=True)

    @property
    def is_unsaved(self) -> bool:
        """Whether it has keyframes that it is meant to save unasked."""
        return self.has_changed and self._options.save_at_exit

    def take_turn(self) -> bool:
        """Whether the periodic save is due. It is not due again until `save` has run."""
        is_due = self.is_unsaved and self._pacer.is_due()
        if is_due:
            self._pacer.hold()
        return is_due

    def save(self, *, is_last_chance: bool = False) -> str:
        """Say what was saved, or raise OutputError."""
        if self._options.localize:
            raise OutputError("with `localize`, the map is not changed, and so not saved")
        with self._pacer.working():
            (self._writer.save_or_rescue if is_last_chance else self._writer.save)(self._closer.map)
        self.has_changed = False
        return f"saved {len(self._closer.map)} keyframes to {self._options.map_file}"


def _require_writable(path: Path) -> None:
    """Say so now, not at the end of the day."""
    folder = next(each for each in Path(os.path.realpath(path)).parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OutputError(
            f"cannot write {path}: choose another `map_file`, or unset `save_at_exit`"
        )
