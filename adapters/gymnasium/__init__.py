"""Gymnasium environments: a source of trajectories, a training driver and saved agents."""

from .agent import Agent, load_agent
from .scoring import Score, evaluate
from .task import GymTask
from .training import TrainResult, train

__all__ = ["Agent", "GymTask", "Score", "TrainResult", "evaluate", "load_agent", "train"]
