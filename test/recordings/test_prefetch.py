import threading
import time
from functools import partial
from itertools import count

import numpy as np
import pytest

from trt_frontend.errors import ImageError, RecordingError
from trt_frontend.recordings import Shot, View
from trt_frontend.recordings.prefetch import prefetched


def shot(number, decode=None):
    return Shot(View(number, "", str(number), None, decode or partial(np.full, (2, 2), number)))


def test_errors_come_in_their_turn():
    def refuse():
        raise ImageError("damaged")

    def source():
        yield from (shot(0), shot(1, refuse), shot(2))
        raise RecordingError("cut short")

    with prefetched(source()) as shots:
        assert next(shots).left.image[0, 0] == 0
        with pytest.raises(ImageError, match="frame 1: damaged"):
            _ = next(shots).left.image
        assert next(shots).left.image[0, 0] == 2
        with pytest.raises(RecordingError, match="cut short"):
            next(shots)


def test_it_decodes_a_bounded_way_ahead_and_stops_on_ctrl_c():
    decoded, threads, before = [], [], threading.active_count()

    def source():
        try:
            for number in count():
                threads.append(threading.current_thread())
                yield shot(number, partial(decoded.append, number))
        finally:
            threads.append(threading.current_thread())

    def consume():
        with prefetched(source(), depth=3) as shots:
            next(shots)
            while len(decoded) < 5:  # one taken, three waiting, and one in the reader's hand
                time.sleep(0.01)
            time.sleep(0.1)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        consume()
    assert sorted(decoded) == [0, 1, 2, 3, 4]
    assert len(threads) == 6
    assert len(set(threads)) == 1
    assert threading.active_count() == before
