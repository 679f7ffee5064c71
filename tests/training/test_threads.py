"""Jobs that share torch's threads."""

import threading

import numpy as np
import pytest
import torch
from problems import default, table

from caveat.io.progress import OutOfTime, deadline, ignore, stage
from caveat.training.threads import side_by_side

WAIT = 30


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_jobs_run_at_once_on_their_share_of_the_threads_and_leave_the_count_as_it_was():
    meeting, done, later = threading.Barrier(2, timeout=WAIT), [], []

    def job(name):
        def run(advance):
            meeting.wait()
            advance(1)
            return name, torch.get_num_threads()

        return run

    assert side_by_side([job("short"), job("long")], [1, 3], done.append) == [("short", 2), ("long", 2)]
    assert sorted(done) == [0.25, 0.75]
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert [torch.get_num_threads(), *later] == [4, 4]


def endless(advance):
    while True:
        advance(0)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_one_job_ends_the_others_and_is_the_one_raised(error):
    def failing(advance):
        raise error("the cause")

    before = threading.active_count()
    with pytest.raises(error, match="the cause"):
        side_by_side([endless, failing], [2, 1], ignore)
    assert threading.active_count() == before


def test_a_deadline_reaches_the_jobs():
    with pytest.raises(OutOfTime), deadline(0), stage("Training", shown=False) as advance:
        side_by_side([lambda advance: advance(1)] * 2, [1, 1], advance)


@pytest.mark.parametrize("network", ["auto", "small"])
def test_a_fit_side_by_side_is_that_of_one_thread(network):
    (x, y), found = table(60), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        estimate = default(network=network, steps=10).fit(x, np.column_stack([y, y**2])).estimate(2 * x)
        found.append([estimate.mean, estimate.std])
    np.testing.assert_allclose(*found, rtol=1e-3)


def test_the_users_augment_runs_in_the_calling_thread():
    (x, y), threads = table(60), set()

    def augment(rows, rng):
        threads.add(threading.get_ident())
        return x.iloc[rows], y.iloc[rows], None

    default(steps=5, rehearse=False).fit(x, y, augment=augment)
    assert threads == {threading.get_ident()}
