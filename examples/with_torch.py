"""Train a module on its error rate, which has no gradient: first with CMA-ES, then with Adam."""

import torch
from asktell.adapters.torch import Parameters

import asktell

torch.manual_seed(0)
inputs = torch.randn(400, 2)
labels = inputs.norm(dim=1) > 1.2
model = torch.nn.Sequential(torch.nn.Linear(2, 6), torch.nn.ReLU(), torch.nn.Linear(6, 1))
parameters = Parameters(model)
start = parameters.read()


def error_rate():
    return ((model(inputs)[:, 0] > 0) != labels).float().mean()


opt = asktell.CMAES(start, sigma=0.5, budget=2000, seed=0)
while not opt.stop_reason:
    batch = opt.ask()
    opt.tell(batch, parameters.evaluate(batch, error_rate))
parameters.write(opt.result.x)
print(f"CMA-ES: error rate {error_rate():.3f}")

parameters.write(start)
adam = torch.optim.Adam(model.parameters(), lr=0.1)
opt = asktell.GaussianES(start, sigma=0.3, popsize=30, step=None, seed=0)
for _ in range(100):
    batch = opt.ask()
    opt.tell(batch, parameters.evaluate(batch, error_rate))
    parameters.write_gradient(opt)
    adam.step()
    opt.x = parameters.read()
print(f"Adam on estimated gradients: error rate {error_rate():.3f}")
