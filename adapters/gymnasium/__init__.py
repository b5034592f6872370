"""Gymnasium environments: a source of trajectories, a training driver and saved agents."""

from asktell.training.agent import Agent
from asktell.training.result import TrainResult
from asktell.training.scoring import Score

from .task import GymTask
lazy from .api import evaluate, load_agent, train  # a worker starts sooner without the learners

__all__ = ["Agent", "GymTask", "Score", "TrainResult", "evaluate", "load_agent", "train"]
