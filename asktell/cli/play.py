"""Score a saved agent, watch it, or film it."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from asktell.errors import require

from .common import Outcome, count
from .train import ENV_HELP, check_outputs, describe_return, read_env

_VIDEO_TYPES = (".mp4", ".mov", ".mkv", ".avi")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="an agent from asktell train --save")
    add("--env", help=f"{ENV_HELP} (default: the one that it was trained on)")
    add("--episodes", type=count, help="default: 20, or 1 with --render or --video")
    add("--max-steps", type=count, help="of one episode")
    add("--seed", type=int, help="makes the episodes repeatable")
    shown = parser.add_mutually_exclusive_group().add_argument
    shown("--render", action="store_true", help="show the episodes in a window")
    shown("--video", metavar="FILE", help="write the episodes to a file, such as run.mp4")


def run(args: argparse.Namespace) -> Outcome:
    from asktell.adapters.gymnasium import evaluate, load_agent
    from asktell.adapters.gymnasium.lanes import make_env
    from asktell.adapters.gymnasium.scoring import own_env_id

    agent = load_agent(args.file)
    check_outputs(args.file, args.video)
    env = read_env(args.env) if args.env else own_env_id(agent)
    max_steps = args.max_steps or (None if args.env else agent.interface.max_steps)
    shown = args.render or args.video
    with contextlib.ExitStack() as stack:
        if shown:
            mode = "human" if args.render else "rgb_array"
            env = make_env(env, render_mode=mode) if isinstance(env, str) else env(render_mode=mode)
            stack.callback(env.close)
            if mode not in env.metadata["render_modes"]:
                raise ValueError(f"this environment cannot render in the mode {mode!r}")
            env = _filmed(env, args.video, stack) if args.video else env
        episodes = args.episodes or (1 if shown else 20)
        score = evaluate(agent, env, episodes=episodes, seed=args.seed, max_steps=max_steps)
    summary = "return " + describe_return(score.mean, score.standard_error, len(score.returns))
    data = {"value": score.mean, "standard_error": score.standard_error, "returns": score.returns}
    data |= {"episodes": len(score.returns), "video": args.video}
    return Outcome(summary + (f"\nvideo  {args.video}" if args.video else ""), data)


def _filmed(env: Any, path: str, stack: contextlib.ExitStack) -> Any:
    """`env`, with a frame streamed to `path` at each observation."""
    from gymnasium.wrappers import TransformObservation

    if Path(path).suffix.lower() not in _VIDEO_TYPES:
        raise ValueError(f"--video needs a name that ends in {', '.join(_VIDEO_TYPES)}")
    require("imageio_ffmpeg", "video")
    require("pygame", "video")
    options = {"format": "FFMPEG", "fps": env.metadata.get("render_fps", 30), "macro_block_size": 2}
    writer = require("imageio.v2", "video").get_writer(Path(path).resolve(), **options)
    stack.enter_context(writer)

    def film(observation: Any) -> Any:
        writer.append_data(env.render())
        return observation

    return TransformObservation(env, film, env.observation_space)
