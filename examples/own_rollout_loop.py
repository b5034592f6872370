"""REINFORCE on your own simulator: build a Trajectory from lists and tell it."""

import numpy as np

import asktell
from asktell.policies import Gaussian, LinearPolicy

policy = LinearPolicy(observations=1, actions=Gaussian(1))


def heat_a_room(x, rng):
    """Ten hours of heating; the reward is for staying near the set point."""
    observations, actions, rewards = [], [], []
    too_warm = rng.normal()
    for _ in range(10):
        heat = policy.act(x, [too_warm], rng)
        observations.append([too_warm])
        actions.append(heat)  # as sampled: clip only what goes to the simulator
        too_warm += np.clip(heat[0], -2, 2) - 0.3
        rewards.append(-abs(too_warm))
    return asktell.Trajectory(observations, actions, rewards)


opt = asktell.Reinforce(policy, budget=1200, seed=0)
while not opt.stop_reason:
    batch = opt.ask()
    rngs = map(np.random.default_rng, batch.seeds)
    opt.tell(batch, [heat_a_room(x, rng) for x, rng in zip(batch, rngs)])

gain, offset, _ = opt.result.x
print(f"heat = {gain:.2f} * too_warm + {offset:.2f}; the best is -1.00 and 0.30")
