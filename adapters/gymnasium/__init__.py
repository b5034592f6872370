"""Gymnasium environments: a source of trajectories, a training driver and saved agents."""

from asktell.training.agent import Agent
from asktell.training.result import TrainResult
from asktell.training.scoring import Score

from .api import evaluate, load_agent, train
from .task import GymTask

__all__ = ["Agent", "GymTask", "Score", "TrainResult", "evaluate", "load_agent", "train"]
