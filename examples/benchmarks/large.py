"""One GaussianES generation at a million float32 parameters, beside evosax's jitted Open_ES; and
how every method's cost grows.

On Linux, run it under `taskset -c 0` to hold JAX to one core. `--device cuda` measures a GPU
instead, with PyTorch tensors, at populations of 256 and 2,048.
"""

import argparse
import time
import tracemalloc

import jax
import numpy as np
import torch
from contest import print_table
from evosax.algorithms import Open_ES
from threadpoolctl import threadpool_limits

import asktell

DIM = 1_000_000


def ours(x0, popsize):
    opt = asktell.GaussianES(x0, popsize=popsize, seed=0)

    def generation():
        batch = opt.ask()
        opt.tell(batch, batch.stacked()[:, :100].sum(1))
        float(opt.x[0])  # waits for the device

    return generation


def evosax(popsize):
    x0 = jax.numpy.zeros(DIM, "float32")
    strategy = Open_ES(popsize, x0)
    params, key = strategy.default_params, jax.random.key(0)
    state = strategy.init(key, x0, params)
    ask, tell = jax.jit(strategy.ask), jax.jit(strategy.tell)

    def generation():
        nonlocal state, key
        key, ask_key, tell_key = jax.random.split(key, 3)
        points, state = ask(ask_key, state, params)
        state, _ = tell(tell_key, points, points[:, :100].sum(1), state, params)
        jax.block_until_ready(state)

    return generation


def milliseconds(generation, repeats=5):
    generation()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        generation()
        times.append(time.perf_counter() - start)
    return np.median(times) * 1e3


def peak_over_batch(popsize):
    tracemalloc.start()
    generation = ours(np.zeros(DIM, np.float32), popsize)
    for _ in range(3):
        generation()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (popsize * DIM * 4)


def growth(method, options):
    """The factor on CPU time for ten times the variables, and for ten times the evaluations."""

    def seconds(dim, budget):
        opt = asktell.methods.create(method, np.ones(dim), budget=budget, seed=0, **options)
        weights, start = np.geomspace(1, 1e6, dim), time.process_time()
        while opt.remaining:
            batch = opt.ask()
            opt.tell(batch, np.abs(batch) ** 1.5 @ weights)
        return time.process_time() - start

    seconds(100, 200)
    base = seconds(100, 3000)
    return seconds(1000, 3000) / base, seconds(100, 30_000) / base


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    threadpool_limits(1)
    torch.set_num_threads(1)
    starts = {"PyTorch": torch.zeros(DIM, device=device)}
    if device == "cpu":
        starts["NumPy"] = np.zeros(DIM, np.float32)
    elif jax.default_backend() == "cpu":
        parser.error("JAX has no GPU backend here, so the comparison would not be fair")
    rows = []
    for popsize in [64] if device == "cpu" else [256, 2048]:
        peer = milliseconds(evosax(popsize))
        for name, x0 in starts.items():
            own = milliseconds(ours(x0, popsize))
            rows.append([name, popsize, own, peer, peer / own])
    print_table(["arrays", "population", "asktell, ms", "evosax, ms", "lead"], rows)
    if device != "cpu":
        return
    print(f"Peak memory over the batch's: {peak_over_batch(64):.2f}\n")
    forms = [("cmaes", {"covariance": form}) for form in ("full", "limited", "diagonal")]
    methods = [(name, {}) for name in ("auto", "cem", "es", "fd", "coordinate", "random", "grid")]
    rows = [[" ".join([m, *o.values()]), *growth(m, o)] for m, o in forms + methods]
    print_table(["method", "100 to 1,000 variables", "3,000 to 30,000 evaluations"], rows)


if __name__ == "__main__":
    main()
