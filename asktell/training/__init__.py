"""Training an agent on any source of episodes: the learners, their scoring and the loop."""
