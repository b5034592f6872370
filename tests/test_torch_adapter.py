import pytest

import asktell

torch = pytest.importorskip("torch")
from asktell.adapters.torch import Parameters  # noqa: E402


@pytest.fixture
def model():
    torch.manual_seed(0)
    return torch.nn.Linear(2, 1)


def error(model):
    return ((model.weight - 1) ** 2).sum() + ((model.bias + 2) ** 2).sum()


@pytest.mark.parametrize("method", [asktell.CMAES, asktell.GaussianES, asktell.CEM])
def test_optimizes_a_module_and_leaves_it_alone_until_written(model, method):
    parameters = Parameters(model)
    start = parameters.read()
    opt = method(start, sigma=1.0, budget=2000, seed=0)
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, parameters.evaluate(batch, lambda: error(model)))
    assert torch.equal(parameters.read(), start)
    parameters.write(opt.result.x)
    assert error(model) < 1e-2 and model.weight.dtype == torch.float32


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("method", [asktell.GaussianES, asktell.FiniteDifference])
def test_gradient_drives_a_torch_optimizer_whether_minimizing_or_maximizing(model, method, sign):
    parameters, adam = Parameters(model), torch.optim.Adam(model.parameters(), lr=0.05)
    opt = method(parameters.read(), step=None, maximize=sign < 0, seed=0)
    with pytest.raises(ValueError, match="no gradient"):
        parameters.write_gradient(opt)
    for _ in range(150):
        batch = opt.ask()
        opt.tell(batch, parameters.evaluate(batch, lambda: sign * error(model)))
        parameters.write_gradient(opt)
        adam.step()
        opt.x = parameters.read()
    assert error(model) < 0.05


def test_frozen_parameters_are_left_out_and_an_error_restores_the_rest(model):
    model.bias.requires_grad_(False)
    parameters, weight = Parameters(model), model.weight.clone()
    assert parameters.evaluate([[3, 4], [5, 6]], lambda: model.weight[0, 0]) == [3, 5]
    with pytest.raises(ZeroDivisionError):
        parameters.evaluate([[3, 4]], lambda: 1 / 0)
    assert torch.equal(model.weight, weight)
    with pytest.raises(ValueError, match="expected 2 parameters; got 3"):
        parameters.write([1, 2, 3])


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("constant", torch.ones(1).expand(3))

    def forward(self, inputs):
        self.calls = self.calls + 1
        return inputs * self.calls


@pytest.mark.parametrize("part", [lambda net: net, lambda net: net[0], torch.nn.Module.parameters])
def test_every_candidate_sees_the_same_buffers_and_they_are_restored(model, part):
    net = torch.nn.Sequential(model, torch.nn.BatchNorm1d(1), Counting())
    before = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    parameters, inputs = Parameters(part(net)), torch.randn(8, 2)
    twice = [parameters.read() + 1] * 2
    first, second = parameters.evaluate(twice, lambda: net(inputs)[0] + net[1].running_mean)
    assert first == second
    with pytest.raises(ZeroDivisionError):
        parameters.evaluate(twice, lambda: len(net(inputs)) / 0)
    assert all(torch.equal(before[name], tensor) for name, tensor in net.state_dict().items())


def test_a_list_keeps_double_precision(model):
    Parameters(model.double()).write([0.1, 0.2, 0.3])
    assert model.bias.item() == 0.3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_module_learns_with_adam(model, dtype):
    parameters = Parameters(model.to(dtype))
    opt = asktell.GaussianES(parameters.read(), sigma=0.1, step=asktell.Adam(0.1), seed=0)
    for _ in range(60):
        batch = opt.ask()
        opt.tell(batch, parameters.evaluate(batch, lambda: error(model)))
    parameters.write(opt.result.x)
    assert error(model) == opt.result.value < 0.05 and model.weight.dtype == dtype
