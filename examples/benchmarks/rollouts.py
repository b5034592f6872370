"""Environment steps a second: rollouts, policy-gradient training, and two workers.

OMP_NUM_THREADS=1 python examples/benchmarks/rollouts.py [rollouts] [learning] [on_policy] [workers]
"""

import math
import sys
import time

import gymnasium
import sb3_peers
from asktell.adapters.gymnasium import GymTask, train

from asktell import CMAES

SECONDS = 1.0


def bare_rate(name):
    """Random actions, drawn beforehand, on an environment without its checker."""
    env = gymnasium.make(name, disable_env_checker=True)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(2000)]
    env.reset(seed=0)
    steps, start = 0, time.process_time()
    while time.process_time() - start < SECONDS:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        steps += len(actions)
    return steps / (time.process_time() - start)


def rollout_rate(name):
    """CMA-ES on a linear policy, ask and tell included."""
    task = GymTask(name)
    opt, start = CMAES(task.x0, sigma=1.0, seed=0), time.process_time()
    while time.process_time() - start < SECONDS:
        batch = opt.ask()
        opt.tell(batch, task(batch))
    return task.steps / (time.process_time() - start)


def training_rate(name, steps, clock=time.process_time, seeds=(0,), **options):
    start = clock()
    runs = [train(name, steps=steps, target=math.inf, seed=seed, **options) for seed in seeds]
    return sum(run.steps for run in runs) / (clock() - start)


def row(case, ours, other, against):
    print(f"| {case} | {ours:,.0f} | {other}: {against:,.0f} | {ours / against:.2f} |")


def rollouts():
    for name in ("Acrobot-v1", "LunarLander-v3"):
        ours, bare = map(max, zip(*[(rollout_rate(name), bare_rate(name)) for _ in range(3)]))
        row(f"{name}, rollouts", ours, "bare loop", bare)
    name = "CartPole-v1"
    pairs = [(rollout_rate(name), sb3_peers.step_rate(name, "ars")) for _ in range(3)]
    ours, ars = map(max, zip(*pairs))
    row(f"{name}, rollouts", ours, "SB3 ARS", ars)


def learning():
    for name in ("CartPole-v1", "LunarLander-v3"):
        for method, peer in (("ppo", "ppo"), ("npg", "trpo")):
            ours = training_rate(name, 50_000, method=method)
            row(f"{name}, {method}", ours, f"SB3 {peer.upper()}", sb3_peers.step_rate(name, peer))


def on_policy():
    two_workers({"method": "ppo"}, {"method": "npg"}, {"method": "reinforce"})


def workers():
    two_workers({"method": "cem"}, {"method": "auto"})


def two_workers(*cases):
    """By the wall clock, the workers' start-up included. Seeds differ in how evenly they split."""
    training_rate("Hopper-v5", 2000, method="npg", workers=2)  # imports are no part of either
    for options in cases:
        one, two = (
            training_rate(
                "Hopper-v5", 120_000, time.perf_counter, (100, 101, 102), workers=n, **options
            )
            for n in (1, 2)
        )
        case = ", ".join(f"{name}={value}" for name, value in options.items())
        row(f"Hopper-v5, two workers, {case}", two, "one worker", one)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rollouts, learning, on_policy, workers)}
    print("| Case | Steps a second | Against | Ratio |\n|---|---|---|---|")
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
