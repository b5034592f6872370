"""A PyTorch module as REINFORCE's policy."""

import torch
from asktell.adapters.gymnasium import GymTask
from asktell.adapters.torch_policy import TorchPolicy

import asktell
from asktell.steps import Adam

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))
policy = TorchPolicy(network, actions=2)

# Without normalization, the trained network takes the environment's observations as they are.
task = GymTask("CartPole-v1", policy=policy, normalize=False, max_steps=200)
opt = asktell.Reinforce(policy, step=Adam(0.05), budget=300, seed=0)
while not opt.stop_reason:
    batch = opt.ask()
    opt.tell(batch, task(batch))

policy.write(opt.result.x)
print(f"mean return {opt.result.value:.0f}; logits at rest {network(torch.zeros(4)).tolist()}")
