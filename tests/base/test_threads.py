import time
from threading import Event

import pytest

from scorefuse.base import progress
from scorefuse.base.threads import thread_map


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
    started, done = Event(), []

    def work(item):
        started.set()
        time.sleep(0.005)
        done.append(item)

    def job(is_long):
        if is_long:
            return loop(work)
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(job, [False, True], 2)
    assert 0 < len(done) < 2_000
    assert thread_map(abs, [-1, -2], 2) == [1, 2]
