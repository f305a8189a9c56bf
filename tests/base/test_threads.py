import subprocess
import sys
import time
from threading import Event

import pytest
from threadpoolctl import threadpool_limits

from scorefuse.base import progress
from scorefuse.base.threads import serial_algebra, thread_map


def in_steps(work):
    with progress.step("Working") as advance:
        for item in range(2_000):
            work(item)
            advance(1)


@pytest.mark.parametrize(
    "loop",
    [
        in_steps,
        lambda work: thread_map(work, range(2_000), 1),
        lambda work: thread_map(work, range(2_000), 2),
    ],
)
def test_an_interrupt_stops_work_that_is_under_way(loop):
    started, ended, done = Event(), Event(), []

    def work(item):
        started.set()
        time.sleep(0.005)
        done.append(item)

    def job(is_long):
        if is_long:
            try:
                return loop(work)
            finally:
                ended.set()
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(job, [False, True], 2)
    assert ended.wait(60) and len(done) < 2_000
    assert thread_map(abs, [-1, -2], 2) == [1, 2]


def test_an_interrupt_does_not_wait_for_a_busy_thread():
    started, released, finished = Event(), Event(), []

    def job(is_busy):
        if not is_busy:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        finished.append(released.wait(30))

    with pytest.raises(KeyboardInterrupt):
        thread_map(job, [False, True], 2)
    assert not finished
    released.set()


def test_ctrl_c_reaches_a_map_that_is_waiting():
    code = (
        "import os, signal, time\n"
        "from scorefuse.base.threads import thread_map\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import polars\n"
        "def job(_): time.sleep(0.2); os.kill(os.getpid(), signal.SIGINT); time.sleep(30); os._exit(1)\n"
        "try: thread_map(lambda first: job(0) if first else 0, [True, False], 2)\n"
        "except KeyboardInterrupt: os._exit(0)\n"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_blas_has_one_thread_inside_and_its_own_number_again_after():
    def threads():
        return {each.num_threads for each in serial_algebra._libraries}

    with threadpool_limits(2, "blas"):
        before = threads()
        with serial_algebra, serial_algebra:
            assert threads() <= {1}
        assert threads() == before
