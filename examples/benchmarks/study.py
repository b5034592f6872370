"""A study's file beside Optuna's on SQLite, under kills, and in a lab. Needs the `optuna` extra.

`speed` takes about three minutes on a disk, most of them Optuna's.
"""

import argparse
import collections
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from contest import print_table
from threadpoolctl import threadpool_limits

import asktell

NAMES = [f"x{i}" for i in range(5)]
SPACE = {name: asktell.Float(-5, 5) for name in NAMES}
SIZES, ROUNDS = (100, 10_000), 40
PROCESSES, KILLS = 16, 200


def rippled(x):
    return sum((x[name] - 1) ** 2 - 3 * np.cos(5 * (x[name] - 1)) for name in NAMES)


def milliseconds(step):
    """The mean time of `step` on the clock and on the processor."""
    step()
    clock, processor = time.perf_counter(), time.process_time()
    for _ in range(ROUNDS):
        step()
    spent = time.perf_counter() - clock, time.process_time() - processor
    return [1000 * seconds / ROUNDS for seconds in spent]


def time_asktell(folder, size):
    path = folder / f"asktell-{size}.db"
    asktell.minimize(rippled, SPACE, budget=size, seed=0, checkpoint=path)
    kept = asktell.Study(path, budget=None)

    def step(study):
        batch = study().ask(1)
        study().tell(batch.ids, [rippled(batch[0])])

    return milliseconds(lambda: step(lambda: kept)), milliseconds(
        lambda: step(lambda: asktell.Study(path))
    )


def time_optuna(folder, size):
    """With its random sampler, the cheapest, so that the file alone is timed."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges = {name: optuna.distributions.FloatDistribution(-5, 5) for name in NAMES}
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as fast:
        filled = optuna.create_study(storage=f"sqlite:///{fast}/filled.db", study_name="s")
        for x in asktell.RandomSearch(SPACE, popsize=size, seed=0).ask():
            filled.add_trial(optuna.create_trial(params=x, distributions=ranges, value=rippled(x)))
        path = folder / f"optuna-{size}.db"
        path.write_bytes(Path(fast, "filled.db").read_bytes())

    def opened():
        sampler = optuna.samplers.RandomSampler()
        return optuna.load_study(study_name="s", storage=f"sqlite:///{path}", sampler=sampler)

    def step(study):
        trial = study().ask(ranges)
        study().tell(trial.number, rippled(trial.params))

    kept = opened()
    return milliseconds(lambda: step(lambda: kept)), milliseconds(lambda: step(opened))


def speed(folder):
    rows = []
    for size in SIZES:
        ours, theirs = time_asktell(folder, size), time_optuna(folder, size)
        for use, mine, optunas in zip(("kept open", "opened for each call"), ours, theirs):
            rows.append([size, use, mine[0], optunas[0], mine[0] / optunas[0], mine[1], optunas[1]])
    header = ["results", "study", "ms", "Optuna's", "ratio", "CPU ms", "Optuna's"]
    print_table(header, rows)


def work(path, log):
    """Asks and tells for ever, and logs each call once it has returned."""
    with open(log, "a", buffering=1) as lines:
        while True:
            batch = asktell.Study(path).ask(1)
            lines.write(f"asked {batch.ids[0]} 0\n")
            value = rippled(batch[0])
            asktell.Study(path).tell(batch.ids, [value])
            lines.write(f"told {batch.ids[0]} {float(value)!r}\n")


def kills(folder):
    path, log = folder / "shared.db", folder / "log"
    study, rng = asktell.Study(path, SPACE, seed=0), np.random.default_rng(0)

    def started():
        process = multiprocessing.get_context("fork").Process(target=work, args=(path, log))
        process.start()
        return process

    processes, crashed = [started() for _ in range(PROCESSES)], 0
    for victim in [*rng.integers(PROCESSES, size=KILLS), *range(PROCESSES)]:
        time.sleep(rng.exponential(0.15))
        crashed += not processes[victim].is_alive()
        processes[victim].kill()
        processes[victim].join()
        processes[victim] = started()
    for process in processes:
        process.kill()
        process.join()

    events = [line.split() for line in log.read_text().splitlines()]
    asked = collections.Counter(int(id_) for event, id_, _ in events if event == "asked")
    told = {int(id_): float(value) for event, id_, value in events if event == "told"}
    trials = study.result.trials
    held = dict(zip(trials["candidate"].tolist(), trials["value"].tolist()))
    lost = sum(held.get(id_) != value for id_, value in told.items())
    twice = sum(count > 1 for count in asked.values())
    header = ["processes", "kills", "results", "lost", "ids given twice", "errors", "best value"]
    print_table(header, [[PROCESSES, KILLS, len(held), lost, twice, crashed, study.result.value]])


RECIPE = {
    "heat": asktell.Float(20, 90),
    "minutes": asktell.Float(5, 120, log=True),
    "ph": asktell.Float(4, 9),
    "washes": asktell.Int(1, 6),
    "solvent": asktell.Choice(["water", "ethanol", "acetone"]),
}


def shortfall(x):
    """Of a reaction's yield from its best, in per cent."""
    heat, time_, ph = (x["heat"] - 68) / 25, np.log(x["minutes"] / 40), (x["ph"] - 5.5) / 2
    distance = (heat + time_ / 2) ** 2 + time_**2 / 3 + ph**2 + (x["washes"] - 4) ** 2 / 20
    return 100 - 100 * np.exp(-distance / 2) * (1 if x["solvent"] == "ethanol" else 0.8)


def lab_run(path, seed, method, noise, rounds, loses):
    rng, study = (
        np.random.default_rng(seed),
        asktell.Study(path, RECIPE, method, seed=seed, budget=64),
    )
    while not study.stop_reason and study.remaining:
        batch = study.ask(8)
        if loses and len(batch) == 8:
            batch = batch[np.arange(8) != rng.integers(8)]
        ran = [x | {"heat": round(x["heat"]), "ph": round(x["ph"], 1)} for x in batch]
        ran = ran if rounds else list(batch)
        study.tell(batch, [shortfall(x) + noise * rng.standard_normal() for x in ran], x=ran)
    return shortfall(study.result.x)


def lab(folder, seeds=12):
    """The median true shortfall at the recommendation, after eight batches of eight."""
    cases = {
        "exact": (0, False, False),
        "settings rounded": (0, True, False),
        "one of eight lost": (0, False, True),
        "noise of 2": (2, False, False),
        "all three": (2, True, True),
    }
    methods, rows = ("auto", "model", "cmaes", "random"), []
    for name, case in cases.items():
        rows.append([name])
        for method in methods:
            paths = [folder / f"{name}-{method}-{seed}.db" for seed in range(seeds)]
            found = [lab_run(path, seed, method, *case) for seed, path in enumerate(paths)]
            rows[-1].append(statistics.median(found))
    print_table(["lab", *methods], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, kills, lab)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--folder", help="on the file system to be timed")
    arguments = parser.parse_args()
    threadpool_limits(1)
    for part in [parts[arguments.only]] if arguments.only else parts.values():
        with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
            part(Path(temporary))
