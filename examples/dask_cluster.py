"""Evaluate on a Dask cluster. For several machines, give `Client` the scheduler's address."""

import numpy as np
from distributed import Client, LocalCluster

import asktell


def simulate(x):
    return np.sum(np.cumsum(x - 1) ** 2)


if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        result = asktell.minimize(simulate, np.zeros(3), budget=60, seed=0, executor=client)
    print(result.x, result.value)
