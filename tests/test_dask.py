import math
import os
import signal
import time

import numpy as np
import pytest

from asktell import minimize, read_history
from asktell.running.pool import Pool

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
OPTIONS = {"method": "cmaes", "sigma": 1.0, "budget": 48, "seed": 0}


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"allowed_failures": 1, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **local
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def sphere():
    return lambda x: float(np.sum((x - 1) ** 2))  # travels by value: workers lack this module


def test_a_cluster_gives_the_serial_result_and_gets_the_objective_once(client, sphere):
    class Counted:
        sent = 0

        def __reduce__(self):
            Counted.sent += 1
            return int, ()

    marker = Counted()
    result = minimize(lambda x: sphere(x) + marker, [0, 0], executor=client, **OPTIONS)
    assert result.history == minimize(sphere, [0, 0], **OPTIONS).history
    assert Counted.sent == 1


@pytest.mark.parametrize("as_executor", [False, True])
def test_repeats_of_a_noisy_evaluation_are_not_cached(client, as_executor):
    executor = client.get_executor() if as_executor else client
    with Pool(lambda _: np.random.default_rng().random(), executor=executor) as pool:
        assert len(set(pool.map([0] * 12))) == 12


def test_an_exception_names_the_candidate(client):
    with pytest.raises(ZeroDivisionError) as caught:
        minimize(lambda x: 1 / 0, [0, 0], executor=client)
    assert caught.value.candidate.shape == (2,)


def test_a_worker_killed_in_mid_run_changes_nothing(client, sphere):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_once(result):
        if result.evaluations >= 12 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    result = minimize(sphere, [0, 0], executor=client, callback=kill_once, **OPTIONS)
    assert not victims and result.failures == 0
    assert result.history == minimize(sphere, [0, 0], **OPTIONS).history


def test_a_candidate_that_kills_every_worker_is_one_failure(client, sphere):
    seen = []
    minimize(lambda x: seen.append(x[0]) or sphere(x), [0, 0], **OPTIONS)
    fatal = seen[7]
    options = {"executor": client, **OPTIONS}

    def kills(x):
        if x[0] == fatal:
            time.sleep(1)  # Dask does not replace a worker that dies while it is still starting
            os._exit(1)
        return sphere(x)

    # The cluster drops each worker that dies, as it does by default when they keep dying.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}):
        result = minimize(kills, [0, 0], **options)
    client.cluster.scale(2)  # no worker may still be starting when the cluster closes
    client.wait_for_workers(2)
    expected = minimize(lambda x: math.nan if x[0] == fatal else sphere(x), [0, 0], **OPTIONS)
    assert (result.failures, result.history) == (1, expected.history)


def test_each_worker_has_a_random_stream_of_its_own(client, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "run.db"
    minimize(lambda x: rng.random(), [0, 0], executor=client, checkpoint=path, **OPTIONS)
    assert len(set(read_history(path)["value"])) == OPTIONS["budget"]
