"""`train` with its defaults, beside the best of Stable-Baselines3's PPO, TRPO and ARS, and its SAC.

    OMP_NUM_THREADS=1 python examples/benchmarks/policy_search.py [ENV[=TARGET] ...] [--seeds N]
        [--no-peers]

Our time includes every check; our steps are given apart for learning and checking. A peer's time
is its cached median steps (sb3_peers.py), checks excluded, over its step rate in this run. ">"
marks a peer whose median run was capped.
"""

import argparse
import math
import statistics
import time

import sb3_peers
from asktell.adapters.gymnasium import evaluate, train

ENVIRONMENTS = [
    *("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "HalfCheetah-v5"),
    *("LunarLander-v3", "Swimmer-v5", "Hopper-v5"),
]
PEER_GROUPS = ("ppo", "trpo", "ars"), ("sac",)
NOT_RUN = math.nan, "not run"


def best_peer(name, among):
    """Its seconds and its description."""
    peers = []
    for peer in among:
        runs = [r for r in sb3_peers.cached_runs() if (r["env"], r["peer"]) == (name, peer)]
        if runs:
            middle = sorted(runs, key=lambda run: run["steps"])[(len(runs) - 1) // 2]
            busy_steps = middle["steps"] - sb3_peers.idle_steps(name, peer)
            seconds = busy_steps / sb3_peers.step_rate(name, peer)
            bound = "" if middle["reached"] else ">"
            steps = f"{bound}{middle['steps']:,} steps"
            peers.append((seconds, f"{peer.upper()} {steps}, {bound}{seconds:.3g} s ({len(runs)})"))
    return min(peers, default=NOT_RUN)


def measure(name, target, seeds, limit, with_peers):
    steps, checking, seconds, fresh = [], [], [], []
    train(name, steps=1)  # imports are not timed, on either side
    for seed in seeds:
        start = time.process_time()
        result = train(name, target=target, steps=limit, seed=seed)
        seconds.append(time.process_time() - start)
        steps.append(result.learning_steps if result.confirmed else math.inf)
        checking.append(result.checking_steps)
        fresh.append(evaluate(result.agent, episodes=10, seed=seed).mean)
    ours = statistics.median(seconds)
    cells = [
        f"{name}, {result.target}",
        f"{sum(map(math.isfinite, steps))} of {len(steps)}",
        f"{statistics.median(fresh):.4g}",
        f"{statistics.median(steps):,.0f}",
        f"{statistics.median(checking):,.0f}",
        f"{ours:.3g}",
    ]
    for group in PEER_GROUPS:
        peer_seconds, peer = best_peer(name, group) if with_peers else NOT_RUN
        cells += [peer, f"{peer_seconds / ours:.1f}"]
    print("| " + " | ".join(cells).replace("nan", "-") + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("envs", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600_000)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    print(
        "| Environment, return | Confirmed | Return afterwards | Learning steps | Checking steps "
        "| CPU s | Best peer (seeds) | Times less CPU | SAC (seeds) | Times less CPU |\n"
        + "|---" * 10
        + "|"
    )
    for env in args.envs:
        name, _, target = env.partition("=")
        goal = float(target) if target else sb3_peers.TARGETS.get(name)
        # Other seeds than those that the defaults were tuned on.
        measure(name, goal, range(200, 200 + args.seeds), args.steps, not args.no_peers)
