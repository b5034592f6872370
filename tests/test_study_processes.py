"""One study under several processes, which are killed at any moment."""

import concurrent.futures
import subprocess
import sys
import time

import numpy as np
import pytest

import asktell
from asktell import Study

JOB = """
import os, sys, asktell
log = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
while True:
    batch = asktell.Study(sys.argv[1], bounds=[(-4, 4)] * 2, method="fd", seed=0).ask(1)
    os.write(log, f"asked {batch.ids[0]}\\n".encode())
    asktell.Study(sys.argv[1]).tell(batch.ids, [sum(batch[0] ** 2)])
    os.write(log, f"told {batch.ids[0]}\\n".encode())
"""
KILLED_IN_MID_CALL = """
import os, sys, asktell
from asktell.storage import tables
write = tables.write_snapshot
def write_and_die(db, data):
    db.execute("PRAGMA cache_size = 1")  # so that pages reach the file before the commit
    write(db, data * 20)
    os._exit(9)
tables.write_snapshot = write_and_die
asktell.Study(sys.argv[1], [1.0, 2.0], seed=0).ask(4)
"""


def test_jobs_that_are_killed_lose_nothing_and_share_no_candidate(tmp_path):
    path, log = tmp_path / "study.db", tmp_path / "log"
    log.touch()

    def started():
        return subprocess.Popen([sys.executable, "-c", JOB, path, log])

    def logged(event):
        words = map(str.split, log.read_text().splitlines())
        return [int(line[1]) for line in words if line[0] == event]

    jobs = [started() for _ in range(4)]
    try:
        for kill in range(6):
            while len(logged("told")) < 5 * (kill + 1):
                assert all(job.poll() is None for job in jobs)
                time.sleep(0.01)
            jobs[kill % 4].kill()
            jobs[kill % 4].wait()
            jobs[kill % 4] = started()
    finally:
        for job in jobs:
            job.kill()
            job.wait()
    study, asked = Study(path), logged("asked")
    trials = study.result.trials
    assert len(set(asked)) == len(asked)
    assert set(logged("told")) <= set(trials["candidate"])
    np.testing.assert_allclose(trials["value"], trials["x0"] ** 2 + trials["x1"] ** 2)
    every_id = sorted([*trials["candidate"], *study.pending.ids])
    assert every_id == list(range(len(every_id))) and set(asked) <= set(every_id)


@pytest.mark.parametrize("asked_before", [0, 3])
def test_a_call_that_is_killed_halfway_never_happened(asked_before, tmp_path):
    path = tmp_path / "study.db"
    if asked_before:
        Study(path, [1.0, 2.0], seed=0).ask(asked_before)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_MID_CALL, path]).returncode == 9
    assert (tmp_path / "study.db-journal").exists()
    assert Study(path, [1.0, 2.0], seed=0).ask(1).ids == [asked_before]


def test_threads_may_share_one_object(tmp_path):
    study = Study(tmp_path / "study.db", [1.0, 2.0], "cmaes", seed=0)

    def job(_):
        batch = study.ask(1)
        return study.tell(batch, [batch[0] @ batch[0]])

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(job, range(16))) == 16
    assert study.result.trials["candidate"].tolist() == list(range(16))


def test_a_running_checkpoint_can_be_read_but_not_changed(tmp_path):
    path, seen = tmp_path / "run.db", []

    def look(result):
        study = Study(path)
        seen.append(
            (study.result.evaluations, study.result.value) == (result.evaluations, result.value)
        )
        with pytest.raises(RuntimeError, match="in use by another run"):
            study.ask(1)

    options = {"method": "cmaes", "budget": 18, "seed": 0, "checkpoint": path, "callback": look}
    asktell.minimize(lambda x: x @ x, [3, 4], **options)
    assert len(seen) > 2 and all(seen)


def test_opening_a_study_imports_only_its_own_method(tmp_path):
    asktell.Study(tmp_path / "lab.db", [0.0], method="random").ask(2)
    code = "import asktell, sys; print(asktell.Study('lab.db').result.notes, *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.startswith("[] ") and "random_search" in printed  # and not from the record
    assert "methods.cma" not in printed and "scipy.linalg" not in printed
