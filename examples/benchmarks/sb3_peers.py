"""Stable-Baselines3's PPO, TRPO, ARS and SAC with the settings of RL Baselines3 Zoo.

    python examples/benchmarks/sb3_peers.py ENV PEER SEEDS CAP

adds runs to cache/sb3_steps.json: the training steps until 20 fresh episodes average the target.
The peers are not charged for those checks. A run that reaches CAP is a lower bound.
"""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

import gymnasium
import numpy as np
import torch
from sb3_contrib import ARS, TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

CACHE = Path(__file__).parent / "cache" / "sb3_steps.json"
TARGETS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "HalfCheetah-v5": 3000,
    "LunarLander-v3": 200,
    "Swimmer-v5": 325,
    "Hopper-v5": 2500,
}
ALGORITHMS = {"ppo": PPO, "trpo": TRPO, "ars": ARS, "sac": SAC}

# fmt: off
_SDE = {"use_sde": True, "sde_sample_freq": 4}
_TRPO_SHORT = {"n_envs": 2, "n_steps": 512, "gae_lambda": 0.98}
_TRPO_MUJOCO = {"normalize": True, "n_envs": 2, "n_steps": 1024, "cg_max_steps": 25,
                "n_critic_updates": 20}
_ARS_MLP = {"normalize": True, "policy": "MlpPolicy", "learning_rate": 0.018, "n_delta": 4,
            "n_top": 1, "delta_std": 0.1, "policy_kwargs": {"net_arch": [16]}, "zero_policy": False}
ZOO = {
    ("CartPole-v1", "ppo"): {
        "n_envs": 8, "horizon": 100_000, "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8,
        "gamma": 0.98, "n_epochs": 20, "learning_rate": LinearSchedule(1e-3, 0, 1),
        "clip_range": LinearSchedule(0.2, 0, 1)},
    ("Acrobot-v1", "ppo"): {
        "normalize": True, "n_envs": 16, "n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4},
    ("Pendulum-v1", "ppo"): {
        "n_envs": 4, "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, **_SDE},
    ("LunarLander-v3", "ppo"): {
        "n_envs": 16, "n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4,
        "ent_coef": 0.01},
    ("Swimmer-v5", "ppo"): {
        "normalize": True, "n_envs": 4, "n_steps": 1024, "gamma": 0.9999, "batch_size": 256,
        "learning_rate": 6e-4, "gae_lambda": 0.98},
    ("Hopper-v5", "ppo"): {
        "normalize": True, "n_steps": 512, "batch_size": 32, "gamma": 0.999, "n_epochs": 5,
        "learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "gae_lambda": 0.99,
        "max_grad_norm": 0.7, "vf_coef": 0.835671,
        "policy_kwargs": {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU,
                          "net_arch": {"pi": [256, 256], "vf": [256, 256]}}},
    ("CartPole-v1", "trpo"): {
        **_TRPO_SHORT, "batch_size": 512, "cg_damping": 1e-3, "n_critic_updates": 20},
    ("Acrobot-v1", "trpo"): {"normalize": True, "n_envs": 2, "n_steps": 1024},
    ("Pendulum-v1", "trpo"): {
        "n_envs": 2, "n_steps": 1024, "gamma": 0.9, "n_critic_updates": 15, **_SDE},
    ("LunarLander-v3", "trpo"): {**_TRPO_SHORT, "cg_damping": 0.01, "n_critic_updates": 15},
    ("Swimmer-v5", "trpo"): {**_TRPO_MUJOCO, "gamma": 0.9999},
    ("Hopper-v5", "trpo"): _TRPO_MUJOCO,
    ("CartPole-v1", "ars"): {"policy": "LinearPolicy", "n_delta": 2},
    ("Acrobot-v1", "ars"): _ARS_MLP,
    ("Pendulum-v1", "ars"): _ARS_MLP,
    ("LunarLander-v3", "ars"): {**_ARS_MLP, "n_delta": 6},
    ("Swimmer-v5", "ars"): {
        "policy": "LinearPolicy", "learning_rate": 0.02, "delta_std": 0.01, "n_delta": 1,
        "n_top": 1},
    ("Hopper-v5", "ars"): {
        "normalize": True, "policy": "LinearPolicy", "learning_rate": 0.01, "delta_std": 0.025,
        "n_delta": 8, "n_top": 4, "alive_bonus_offset": -1},
    ("Pendulum-v1", "sac"): {"learning_rate": 1e-3},
    ("HalfCheetah-v5", "sac"): {"learning_starts": 10_000},
}
# fmt: on


def build(name, peer, seed):
    """The model, and the number of steps over which its schedules decay."""
    torch.set_num_threads(1)
    options = dict(ZOO[name, peer])
    env = make_vec_env(name, options.pop("n_envs", 1), seed=seed)
    if options.pop("normalize", False):
        env = VecNormalize(env, norm_reward=peer != "ars", gamma=options.get("gamma", 0.99))
    horizon = options.pop("horizon", 10_000_000)
    policy = options.pop("policy", "MlpPolicy")
    return ALGORITHMS[peer](policy, env, seed=seed, device="cpu", **options), horizon


def idle_steps(name, peer):
    """Those that SAC plays before it learns, and that cost next to nothing."""
    return ZOO[name, peer].get("learning_starts", 100) if peer == "sac" else 0


def step_rate(name, peer, steps=2048):
    """Steps a second of CPU, learning included, over whole updates."""
    model, _ = build(name, peer, seed=0)
    if idle := idle_steps(name, peer):
        model.learn(idle)
    start = time.process_time()
    model.learn(steps, reset_num_timesteps=not idle)
    return (model.num_timesteps - idle) / (time.process_time() - start)


class StopAtTarget(BaseCallback):
    """Checks between updates, each time that the step count has grown by 8 %."""

    class Finished(Exception):
        """ARS ignores a callback's request to stop."""

    def __init__(self, name, cap):
        super().__init__()
        self.envs = [gymnasium.make(name) for _ in range(20)]
        self.target, self.cap, self.next_check, self.reached = TARGETS[name], cap, 500, False
        self.seeds = iter(range(1_000_000, 2_000_000))

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        steps = self.model.num_timesteps
        if steps >= min(self.next_check, self.cap):
            self.next_check = 1.08 * steps
            returns = self.play(self.envs[:3])
            if max(returns) >= self.target:
                self.reached = bool(np.mean(returns + self.play(self.envs[3:])) >= self.target)
            if self.reached or steps >= self.cap:
                raise self.Finished

    def play(self, envs):
        normalizer = self.model.get_vec_normalize_env()
        running = {env: env.reset(seed=next(self.seeds))[0] for env in envs}
        returns = dict.fromkeys(envs, 0.0)
        while running:
            seen = np.array(list(running.values()))
            seen = normalizer.normalize_obs(seen) if normalizer else seen
            for env, action in zip(list(running), self.model.predict(seen, deterministic=True)[0]):
                running[env], reward, terminated, truncated, _ = env.step(action)
                returns[env] += float(reward)
                if terminated or truncated:
                    del running[env]
        return list(returns.values())


def cached_runs():
    return json.loads(CACHE.read_text()) if CACHE.exists() else []


def add_run(name, peer, seed, cap):
    model, horizon = build(name, peer, seed)
    check = StopAtTarget(name, cap)
    try:
        model.learn(horizon, callback=check)
    except StopAtTarget.Finished:
        print(name, peer, seed, model.num_timesteps, check.reached, flush=True)
    run = {"env": name, "peer": peer, "seed": seed}
    others = [old for old in cached_runs() if not run.items() <= old.items()]
    run |= {"steps": int(model.num_timesteps), "reached": check.reached, "cap": cap}
    run["sb3"] = version("stable-baselines3")
    CACHE.write_text("[\n" + ",\n".join(map(json.dumps, [*others, run])) + "\n]\n")


if __name__ == "__main__":
    name, peer, seeds, cap = sys.argv[1:]
    for seed in range(int(seeds)):
        add_run(name, peer, seed, int(cap))
