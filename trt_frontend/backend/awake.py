"""Keep a processor core from sleeping between frames, which would empty its caches."""

import ctypes
import logging
import os

from trt_frontend.backend.cuda.lifetime import when_freed

_log = logging.getLogger(__name__)


class AwakeCore:
    """A thread that spins until this object is dropped, and gives way to any other thread.

    The C library runs it, waiting for a spin lock that we hold, so it never takes the GIL.
    """

    def __init__(self) -> None:
        self._libc = libc = ctypes.CDLL(None)
        self._thread, self._core = ctypes.c_ulong(), -1
        lock = ctypes.pointer(ctypes.c_int())
        libc.pthread_spin_init(lock, 0)
        libc.pthread_spin_lock(lock)
        if code := libc.pthread_create(
            ctypes.byref(self._thread), None, libc.pthread_spin_lock, lock
        ):
            raise OSError(code, os.strerror(code))
        self._is_idle_only = not libc.pthread_setschedparam(
            self._thread, os.SCHED_IDLE, ctypes.byref(ctypes.c_int())
        )
        if self._is_idle_only:
            when_freed(self, _end, libc, self._thread, lock)
        else:
            _end(libc, self._thread, lock)
            _log.warning("`keep_awake` has no effect: this system has no idle scheduling policy")

    def follow_caller(self) -> None:
        """Spin on the caller's core, to which Linux then gives it back when it wakes."""
        core = self._libc.sched_getcpu()
        if self._is_idle_only and core != self._core and core >= 0:
            cores = (ctypes.c_uint8 * (8 * (core // 64 + 1)))()
            cores[core // 8] = 1 << core % 8
            size = ctypes.c_size_t(len(cores))
            self._libc.pthread_setaffinity_np(self._thread, size, cores)
            self._core = core


def _end(libc: ctypes.CDLL, thread: ctypes.c_ulong, lock: object) -> None:
    libc.pthread_spin_unlock(lock)
    libc.pthread_join(thread, None)
