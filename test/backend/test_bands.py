"""Images that are copied while the GPU fetches them."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from support.quality import assert_identical, noise

from trt_frontend import Frame, OrbExtractor
from trt_frontend.backend.cuda import bands
from trt_frontend.errors import ImageError

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("size", [(256, 192), (257, 193), (752, 480), (1241, 376)], ids=str)
def test_no_frame_gets_pixels_of_the_one_before(size):
    images = [np.roll(noise(*size), shift, 1) for shift in range(3)]
    expected = OrbExtractor(device="cpu").extract_batch(images)
    orb = OrbExtractor(device="cuda")
    for turn in range(60):
        image = images[turn % 3]
        assert_identical(orb.extract(Frame(image) if turn > 30 else image), expected[turn % 3])


def test_a_copy_that_comes_late_is_fetched_again(monkeypatch, room):
    orb, call = OrbExtractor(device="cuda"), bands.call
    orb.extract(noise(752, 480))
    monkeypatch.setattr(bands, "call", lambda *arguments: (call(*arguments), time.sleep(0.05)))
    assert_identical(orb.extract(room), OrbExtractor(device="cpu").extract(room))


def test_the_shortcut_misses_no_change(room):
    gpu, cpu = (OrbExtractor(device=device, clahe=True) for device in ("cuda", "cpu"))
    others = [room[:100, :width].copy() for width in range(100, 105)]
    for image in room, room, room[::-1], room.T.copy(), room[::-1].copy().reshape(752, 480), room:
        assert_identical(gpu.extract(image), cpu.extract(image))
    with pytest.raises(ImageError, match="must be uint8"):
        gpu.extract(room.view(np.int8))
    for changes in {"fast_threshold": 60}, {"clahe_clip_limit": 40}:
        for each in gpu, cpu:
            each.update(**changes)
        assert_identical(gpu.extract(room), cpu.extract(room))
        gpu.extract(room, room > 128)
        assert_identical(gpu.extract(room), cpu.extract(room))
    gpu.extract_batch(others * 8)  # which pushes the first size out of the cache
    assert gpu.extract(room).image_size == (752, 480)
    assert_identical(gpu.extract(room), cpu.extract(room))


def test_keeping_awake_takes_one_idle_thread_until_closed(room):
    def idle_threads():
        threads = Path("/proc/self/task").iterdir()
        return sum(os.sched_getscheduler(int(each.name)) == os.SCHED_IDLE for each in threads)

    with OrbExtractor(device="cuda", keep_awake=True) as orb:
        assert_identical(orb.extract(room), OrbExtractor(device="cpu").extract(room))
        assert idle_threads() == 1
    time.sleep(0.01)
    assert idle_threads() == 0


def test_a_frame_may_be_its_own_mask(room):
    frame = Frame(room // 128 * room)
    expected = OrbExtractor(device="cpu").extract(frame, frame)
    assert_identical(OrbExtractor(device="cuda").extract(frame, frame), expected)
