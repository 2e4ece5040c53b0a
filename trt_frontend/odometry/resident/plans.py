"""The kernels of each job, in their order."""

from trt_frontend.backend.cuda.jobs import Plan, Stage
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.odometry.resident.memory import OTHER_UNKNOWNS, Memory
from trt_frontend.odometry.window.bundle import CALIBRATION
from trt_frontend.odometry.window.views import SLOTS
from trt_frontend.tracking.flow.cuda import BATCHES, CudaFlow

MOVED, KEPT, RENEWED = range(3)  # which tracks a kernel takes
FINAL, LEAVING = -1, -2  # an adjustment's passes after its steps

_THREADS, _WIDE = 256, 1024
_SNAPSHOT_BLOCKS = 64


class Plans:
    def __init__(self, kernels: Kernels, flow: CudaFlow, memory: Memory) -> None:
        self._kernels, self._flow, self._memory = kernels, flow, memory
        self._cameras = cameras = memory.sizes.cameras
        self._renewals: dict[int, Plan] = {}
        self._adjustments: dict[tuple[int, bool], Plan] = {}
        columns = CALIBRATION * cameras
        aim, flowed = [self._each("aim_onwards")], [*self._search("track"), self._each("arrive")]
        fitted = [
            self._blocks("solve_pose", 1, _THREADS, 0),
            self._blocks("keep", cameras, _WIDE, 0),
            self._report(columns, KEPT),
        ]
        self.frame = Plan(aim, [*flowed, *fitted])
        # With a depth image, the host samples that between these two.
        self.until_depth = Plan(aim, flowed)
        self.from_depth = Plan([], [self._each("enter_with_depth"), *fitted])
        refit = self._each("enter_lent"), self._blocks("solve_pose", 1, _THREADS, 1)
        first, *lent = self._lend(MOVED, 1)
        self.refit = Plan([first], [*lent, *refit, self._report(columns)])
        first, *lent = self._lend(KEPT, 1)
        self.stereo = Plan([first], [*lent, self._report(0, KEPT)])
        found = self._each("judge_found_again"), self._blocks("keep", cameras, _WIDE, 1)
        self.finding_again = Plan([self._each("aim_at_lost")], [*self._search("follow"), *found])
        copy = Stage(kernels, "copy_arrays", (8, 32), (_THREADS,), (memory.argument,))
        self.report = Plan([], [self._report(0)])
        self.download = Plan([], [copy])
        self.upload = Plan([], [copy, self._blocks("index_uploaded", 1, _WIDE), self._report(0)])

    def renewal(self, pairs: int) -> Plan:
        """For a camera that lends its tracks to so many others."""
        if pairs not in self._renewals:
            own = [
                *map(self._by_warp, ["describe_tracks", "assess_keypoints", "rank_keypoints"]),
                self._blocks("choose_keypoints", 1, _WIDE),
                self._by_warp("start_tracks"),
            ]
            lent = []
            for side in (0, 1) if pairs else ():
                lent += [self._by_warp("aim_scans", side), *self._search("scan", 1 + side)]
            lent += self._lend(RENEWED, pairs) if pairs else []
            self._renewals[pairs] = Plan(own, [*lent, self._report(0)])
        return self._renewals[pairs]

    def adjustment(self, steps: int, adds_keyframe: bool) -> Plan:
        if (steps, adds_keyframe) not in self._adjustments:
            stages = []
            if adds_keyframe:
                stages += [self._report(0, RENEWED), self._each("measure_keyframe")]
                stages.append(self._blocks("add_landmarks", 1, 512))
            stages.append(self._blocks("fill_cells", 64, _THREADS))
            for number in *range(steps), FINAL:
                stages += [self._by_landmark("linearise_landmarks", number), *self._system(number)]
                solve = (
                    ("descend", 1, _THREADS, number)
                    if number >= 0
                    else ("correct_and_assess", 2, _THREADS)
                )
                stages.append(self._blocks(*solve))
            stages += [self._by_landmark("conclude"), *self._system(LEAVING)]
            stages += [self._blocks("retain_landmarks", 1, _WIDE), self._by_warp("move_landmarks")]
            self._adjustments[steps, adds_keyframe] = Plan([], [*stages, self._report(0)])
        return self._adjustments[steps, adds_keyframe]

    def _system(self, number: int) -> list[Stage]:
        errors, views = CALIBRATION * self._cameras, SLOTS * self._cameras
        tiles = SLOTS + 1 + (errors // 6 if number < 0 else 0)
        blocks = tiles * (tiles + 1) // 2 + views * (6 if number < 0 else 3)
        return [
            self._blocks("sum_products", blocks, _THREADS, number),
            self._blocks("assemble_system", 6 * SLOTS + errors + OTHER_UNKNOWNS, _THREADS, number),
        ]

    def _lend(self, which: int, pairs: int) -> list[Stage]:
        return [
            self._each("aim_across", which),
            *self._search("follow"),
            self._each("arrive_across", which),
            self._blocks("lend", pairs, _WIDE, which),
        ]

    def _search(self, name: str, number: int = 0) -> list[Stage]:
        batches = self._memory.addresses["batches"] + number * BATCHES.size
        return [each._replace(header=batches) for each in self._flow.plans[name].late]

    def _report(self, columns: int, tracks: int | None = None) -> Stage:
        blocks = columns + 1 + (0 if tracks is None else _SNAPSHOT_BLOCKS)
        return self._blocks("report", blocks, _THREADS, columns, tracks or 0)

    def _each(self, name: str, *numbers: int) -> Stage:
        """Small blocks spread a few hundred items over many processors."""
        return self._blocks(name, 256, 32, *numbers)

    def _by_warp(self, name: str, *numbers: int) -> Stage:
        return self._blocks(name, 256, _THREADS, *numbers)

    def _by_landmark(self, name: str, *numbers: int) -> Stage:
        return self._blocks(name, 128, 32, *numbers)._replace(block=(32, SLOTS))

    def _blocks(self, name: str, blocks: int, threads: int, *numbers: int) -> Stage:
        return Stage(self._kernels, name, (blocks,), (threads,), (self._memory.argument, *numbers))
