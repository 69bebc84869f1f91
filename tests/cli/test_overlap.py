from threading import Event

from thervis import ThervisError
from thervis.cli.common import for_each


def test_reading_and_writing_overlap_the_work_and_stay_one_job_from_it():
    read, working, written = ([Event() for _ in range(5)] for _ in range(3))

    def work(job, _):
        working[job].set()
        assert job == 4 or read[job + 1].wait(10)
        assert job > 2 or not read[job + 2].is_set()
        assert job < 2 or written[job - 2].is_set()

    def write(job, _):
        assert job == 4 or working[job + 1].wait(10)
        written[job].set()

    assert for_each(range(5), lambda job: read[job].set(), work, "", write) == 0
    assert written[4].is_set()


def test_a_failure_at_any_stage_is_counted_once_and_stops_no_other_job(capsys):
    def stage(failing, done):
        def run(job, *_):
            if job in failing:
                raise ThervisError(f"job {job}")
            done.append(job)

        return run

    written = []
    assert for_each(range(7), stage({2}, []), stage({3}, []), "", stage({1, 6}, written)) == 4
    assert written == [0, 4, 5]
    assert sorted(capsys.readouterr().err.splitlines()) == [f"Error: job {n}" for n in (1, 2, 3, 6)]
