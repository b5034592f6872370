"""Score a saved agent, watch it, or film it."""

import argparse
import contextlib
from pathlib import Path
lazy from collections.abc import Callable

lazy from gymnasium import Env
lazy from gymnasium.wrappers import TransformObservation

from asktell.errors import require
lazy from asktell.adapters.gymnasium.api import evaluate, load_agent, own_env
lazy from asktell.adapters.gymnasium.registry import EnvFactory, make_env
lazy from asktell.training.scoring import SCORING_EPISODES

from . import outputs
from .common import Outcome, count
from .train import ENV_HELP, POLICY_HELP, add_env_kwargs, describe_return, read_env, read_policy

_VIDEO_TYPES = (".mp4", ".mov", ".mkv", ".avi")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="an agent from asktell train --save")
    add("--env", help=f"{ENV_HELP} (default: the one that it was trained on)")
    add_env_kwargs(parser)
    add("--policy", metavar="MODULE:NAME", help=f"if the agent has one: {POLICY_HELP}")
    add("--episodes", type=count, help="default: 20, or 1 with --render or --video")
    add("--max-steps", type=count, help="of one episode")
    add("--seed", type=int, help="makes the episodes repeatable")
    shown = parser.add_mutually_exclusive_group().add_argument
    shown("--render", action="store_true", help="show the episodes in a window")
    shown("--video", metavar="FILE", help="write the episodes to a file, such as run.mp4")


def run(args: argparse.Namespace) -> Outcome:
    agent = load_agent(args.file, read_policy(args.policy))
    if args.video:
        _check_video(args.video)
    given = dict(args.env_kwargs)
    source, kwargs = (read_env(args.env), given) if args.env else own_env(agent, given)
    has_own_limit = args.env or "max_episode_steps" in given
    max_steps = args.max_steps or (None if has_own_limit else agent.interface.max_steps)
    is_shown = args.render or args.video
    episodes = args.episodes or (1 if is_shown else SCORING_EPISODES)
    with contextlib.ExitStack() as stack:
        env = _shown(source, kwargs, args.video, stack) if is_shown else EnvFactory(source, kwargs)
        score = evaluate(agent, env, episodes=episodes, seed=args.seed, max_steps=max_steps)
    summary = "return " + describe_return(score.mean, score.standard_error, len(score.returns))
    data = {"value": score.mean, "standard_error": score.standard_error, "returns": score.returns}
    data |= {"episodes": len(score.returns), "video": args.video}
    return Outcome(summary + (f"\nvideo  {args.video}" if args.video else ""), data)


def _check_video(name: str) -> None:
    if Path(name).suffix.lower() not in _VIDEO_TYPES:
        raise ValueError(f"--video needs a name that ends in {', '.join(_VIDEO_TYPES)}")
    outputs.check_output(name, "a video", outputs.is_video)


def _shown(
    source: str | Callable[..., Env],
    kwargs: dict[str, object],
    video: str | None,
    stack: contextlib.ExitStack,
) -> Env:
    """An environment that renders to `video`, or else in a window."""
    mode = "rgb_array" if video else "human"
    kwargs = kwargs | {"render_mode": mode}
    env = make_env(source, kwargs) if isinstance(source, str) else source(**kwargs)
    stack.callback(env.close)
    if mode not in env.metadata["render_modes"]:
        raise ValueError(f"this environment cannot render in the mode {mode!r}")
    return _filmed(env, outputs.output_path(video), stack) if video else env


def _filmed(env: Env, path: Path, stack: contextlib.ExitStack) -> Env:
    """`env`, with a frame streamed to `path` at each observation."""
    require("imageio_ffmpeg", "video")
    require("pygame", "video")
    writer = require("imageio.v2", "video").get_writer(
        path,
        format="FFMPEG",
        fps=env.metadata.get("render_fps", 30),
        macro_block_size=2,
        output_params=["-metadata", f"comment={outputs.VIDEO_MARK}"],
    )
    stack.enter_context(writer)

    def film(observation: object) -> object:
        writer.append_data(env.render())
        return observation

    return TransformObservation(env, film, env.observation_space)
