"""`Parameters.outputs` equals writing each candidate and calling the module."""

import copy
import dataclasses

import pytest

import asktell

torch = pytest.importorskip("torch")
from asktell.adapters import torch_outputs  # noqa: E402
from asktell.adapters.torch import Parameters  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:.*(performance|resized)")


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs, **keywords):
        return self.function(self, *inputs, **keywords)


def mlp(*middle, width=6):
    return nn.Sequential(nn.Linear(4, width), *middle, nn.Tanh(), nn.Linear(width, 3))


def matrix(*shape):
    return nn.Parameter(torch.randn(shape))


def tied():
    net = Net(lambda m, x: m.head(m.table(x).tanh()), table=nn.Embedding(9, 4, padding_idx=0))
    net.head = nn.Linear(4, 9)
    net.head.weight = net.table.weight
    return net


def frozen():
    net = mlp(nn.Linear(6, 6))
    net[0].weight.requires_grad_(False), net[1].bias.requires_grad_(False)
    return net


def encoder(width=4, **options):
    layer = nn.TransformerEncoderLayer(width, 2, 2 * width, batch_first=True)
    return nn.TransformerEncoder(layer, 2, **options).eval()


def attention(forward, **options):
    return Net(forward, layer=nn.MultiheadAttention(4, 2, batch_first=True, **options)).eval()


def closure():
    net = Net(lambda _, x: x @ weight, weight=(weight := matrix(4, 4)))
    return net


def aliased():
    net = Net(lambda m, x: m.layer(x) @ m.view, layer=nn.Linear(4, 4))
    net.view = net.layer.weight.detach().T
    return net


def remembers(net, x):
    net.last = net.layer(x) + net.last
    return net.last


def counts(net, x):
    net.calls += 1
    return net.layer(x) * net.calls


def accumulates(net, x):
    x += net.layer(x)
    return x


ROWS, SEQUENCES, TOKENS, IMAGES = (5, 4), (2, 3, 4), "tokens", (2, 2, 5, 5)
PADDING = torch.tensor([[False, False, True], [False, False, False]])
TOGETHER = {
    "mlp": (mlp, ROWS),
    "one row": (mlp, (4,)),
    "thin": (lambda: mlp(width=1), SEQUENCES),
    "frozen": (frozen, ROWS),
    "tied": (tied, TOKENS),
    "tied by hand": (lambda: Net(lambda m, x: m.e(x) @ m.e.weight.T, e=nn.Embedding(9, 4)), TOKENS),
    "own tokens": (
        lambda: Net(lambda m, x: m.e(m.a(x).argmax(-1)), a=mlp(), e=nn.Embedding(3, 5)),
        ROWS,
    ),
    "used twice": (lambda: nn.Sequential(*[nn.Linear(4, 4), nn.ReLU(inplace=True)] * 2), ROWS),
    "addmm": (
        lambda: Net(lambda m, x: torch.addmm(m.b, x, m.w.to(x.dtype)), w=matrix(4, 3), b=matrix(3)),
        ROWS,
    ),
    "compiled": (lambda: torch.compile(mlp(), backend="eager"), ROWS),
    "closure": (closure, ROWS),
    "parameters as outputs": (
        lambda: Net(lambda m, x: (m.w, m.w.t(), m.w.chunk(2)[1], x), w=matrix(4, 3)),
        ROWS,
    ),
    "convolution": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.ConvTranspose2d(4, 3, 2), nn.MaxPool2d(2)
        ),
        IMAGES,
    ),
    "batch norm": (
        lambda: Net(lambda m, x: m.a(x) + m.a[1].running_var.sum(), a=mlp(nn.BatchNorm1d(6))),
        ROWS,
    ),
    "batch norm, eval": (lambda: mlp(nn.BatchNorm1d(6)).eval(), ROWS),
    "layer norm": (lambda: mlp(nn.LayerNorm((3, 6)), nn.PReLU()), SEQUENCES),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)), ROWS),
    "dropout": (lambda: mlp(nn.Dropout()), ROWS),
    "transformer": (encoder, SEQUENCES),
    "padded": (
        lambda: Net(
            lambda m, x: m.e(x, src_key_padding_mask=PADDING), e=encoder(enable_nested_tensor=False)
        ),
        SEQUENCES,
    ),
    "self-attention": (
        lambda: attention(lambda m, x: m.layer(x, x, x, need_weights=False)),
        SEQUENCES,
    ),
    "cross-attention": (
        lambda: attention(lambda m, x: m.layer(x, *[x + 1] * 2), add_bias_kv=True),
        SEQUENCES,
    ),
    "three inputs": (lambda: attention(lambda m, x: m.layer(x, x + 1, x - 1)), SEQUENCES),
    "attribute": (lambda: Net(remembers, layer=mlp(), last=0), ROWS),
    "buffer": (lambda: Net(counts, layer=mlp(), calls=torch.nn.Buffer(torch.zeros(()))), ROWS),
}
ONE_BY_ONE = {
    "lstm": (lambda: nn.LSTM(4, 3, 2), SEQUENCES),
    "gru": (lambda: nn.GRU(4, 3), SEQUENCES),
    "branches": (lambda: Net(lambda m, x: m.a(x) if m.a(x).sum() > 0 else -m.a(x), a=mlp()), ROWS),
    "changes its input": (lambda: Net(accumulates, layer=nn.Linear(4, 4)), ROWS),
    "spectral norm": (lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 3)), ROWS),
    "nested": (lambda: Net(lambda m, x: m.e(x, None, PADDING), e=encoder()), SEQUENCES),
    "aliased": (aliased, ROWS),
    "vmap": (lambda: Net(lambda m, x: torch.vmap(m.a)(x), a=mlp()), ROWS),
    "max_norm": (lambda: nn.Embedding(9, 4, max_norm=1.0), TOKENS),
}


def case(name):
    torch.manual_seed(0)
    make, shape = (TOGETHER | ONE_BY_ONE)[name]
    return make(), torch.randint(9, (2, 3)) if shape == TOKENS else torch.randn(shape)


def ask(parameters, rank=1, **options):
    return asktell.GaussianES(parameters, 0.3, popsize=6, rank=rank, seed=0, **options).ask()


@torch.no_grad()
def one_by_one(module, batch, x):
    parameters, state, results = Parameters(module), copy.deepcopy(module.state_dict()), []
    attributes = vars(module).copy()
    for candidate in batch:
        parameters.write(candidate)
        torch.manual_seed(1)
        results.append(pytree.tree_map_only(torch.Tensor, torch.clone, module(x.clone())))
        module.load_state_dict(state)
        vars(module).update(attributes)
    return pytree.tree_map(lambda *xs: None if xs[0] is None else torch.stack(xs), *results)


def check(module, batch, x, parameters, **tolerances):
    before = copy.deepcopy((module.state_dict(), x))
    torch.manual_seed(1)
    outputs, generator = parameters.outputs(batch, x), torch.get_rng_state()
    torch.testing.assert_close((module.state_dict(), x), before, rtol=0, atol=0)
    tolerances = {"rtol": 1e-4, "atol": 1e-4} | tolerances
    torch.testing.assert_close(outputs, one_by_one(module, batch, x), **tolerances)
    assert torch.equal(generator, torch.get_rng_state())


@pytest.mark.parametrize("rank", [1, 2, None])
@pytest.mark.parametrize("name", TOGETHER | ONE_BY_ONE)
def test_outputs_are_those_of_each_candidate_and_nothing_changes(name, rank):
    module, x = case(name)
    parameters = Parameters(module)
    check(module, ask(parameters, rank), x, parameters)
    assert name not in TOGETHER or parameters.why_slow is None


@pytest.mark.parametrize("name", ["mlp", "dropout", "batch norm", "self-attention"])
def test_small_groups_give_the_same(name, monkeypatch):
    monkeypatch.setattr(torch_outputs, "_ROOM_FOR_A_RESULT", 0)
    module, x = case(name)
    parameters = Parameters(module)
    check(module, ask(parameters), x, parameters)


@pytest.mark.parametrize("options", [{}, {"bounds": (-0.6, 0.6)}, {"antithetic": False}])
def test_any_part_of_a_batch_and_any_other_candidates(options):
    module, x = case("mlp")
    parameters = Parameters(module)
    opt = asktell.GaussianES(parameters, 0.3, popsize=6, rank=1, seed=0, **options)
    batch, foreign = opt.ask(9), asktell.CMAES(parameters, seed=0).ask()
    for part in batch, batch[3:4], batch[[8, 1, 0, 1, 5]], list(batch), batch.stacked(), foreign:
        check(module, part, x, parameters)
        assert parameters.why_slow is None
    assert parameters.outputs(opt.ask(), x).shape == (0, 5, 3)


@pytest.mark.parametrize("name", ["mlp", "tied", "transformer"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_precisions(name, dtype):
    module, x = case(name)
    parameters, error = Parameters(module.to(dtype)), 50 * torch.finfo(dtype).eps
    x = x.to(dtype) if x.is_floating_point() else x
    check(module, ask(parameters), x, parameters, rtol=error, atol=error)
    assert parameters.why_slow is None


@pytest.mark.parametrize("rank", [1, 2])
def test_autocast_sees_each_candidate(rank):
    module, x = case("mlp")
    parameters = Parameters(module)
    batch = ask(parameters, rank)
    expected = one_by_one(module, batch, x).bfloat16()
    with torch.autocast("cpu"):
        evaluated = torch.stack(parameters.evaluate(batch, lambda: module(x)))
        for outputs in parameters.outputs(batch, x), evaluated:
            torch.testing.assert_close(outputs, expected, rtol=0.05, atol=0.05)
    assert parameters.why_slow is None


def test_keywords_and_outputs_of_any_kind():
    @dataclasses.dataclass
    class Answer:
        bias: torch.Tensor

    def forward(net, pair, *, batch, boxed=False):
        y = net.layer(pair["x"]) * batch
        return {"y": y, "more": [None, Answer(net.layer.bias) if boxed else y.sum()]}

    parameters = Parameters(Net(forward, layer=nn.Linear(4, 3)))
    batch, x = ask(parameters), {"x": torch.ones(4)}
    plain, boxed = (parameters.outputs(batch, x, batch=2, boxed=box) for box in (False, True))
    torch.testing.assert_close(plain, {"y": boxed["y"], "more": [None, boxed["y"].sum(1)]})
    assert torch.equal(
        torch.stack([each.bias for each in boxed["more"][1]]), batch.stacked()[:, -3:]
    )
    assert "Answer" in parameters.why_slow


@pytest.mark.parametrize("name", ["linear", "tied", "attention"])
def test_no_matrix_is_multiplied_out(name):
    module, x = {
        "linear": (nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), torch.ones(1, 64)),
        "tied": (
            Net(lambda m, x: m.e(x) @ m.e.weight.T, e=nn.Embedding(64, 64)),
            torch.tensor([1]),
        ),
        "attention": (nn.TransformerDecoderLayer(64, 2, 64), torch.ones(1, 64)),
    }[name]
    parameters, inputs = Parameters(module), [x, x + 1] if name == "attention" else [x]
    batch = ask(parameters)
    parameters.outputs(batch, *inputs)
    with FlopCounterMode(display=False) as counter:
        parameters.outputs(batch, *inputs)
    # For one row, multiplying a matrix out costs as much as using it.
    assert 0 < counter.get_total_flops() < 1.05 * 2 * len(batch) * len(parameters.read())
    assert parameters.why_slow is None


def test_mistakes_are_named_and_lose_nothing():
    module, x = case("mlp")
    parameters, start = Parameters(module), Parameters(module).read()
    batch = ask(parameters)
    with pytest.raises(RuntimeError, match=r"cannot be multiplied \(5x3 and 4x6\)"):
        parameters.outputs(batch, x[:, :3])
    with pytest.raises(ValueError, match="expected 51 parameters; got 30"):
        parameters.outputs(ask(Parameters(module[0])), x)
    with pytest.raises(ValueError, match=r"pass \[x\]"):
        parameters.outputs(batch[0], x)
    with pytest.raises(TypeError, match=r"Parameters\(module\)"):
        asktell.GaussianES(module, rank=1)
    with pytest.raises(ValueError, match="module=model"):
        Parameters(module.parameters()).outputs(batch, x)
    with pytest.raises(ValueError, match="differ between candidates"):
        Parameters(Net(lambda m, x: (y := m.a(x))[y > 0], a=module)).outputs(batch, x)
    assert torch.equal(parameters.read(), start)


def test_a_part_of_a_module_or_a_tensor_outside_it():
    module, x = case("mlp")
    head = Parameters([{"params": module[2].parameters()}], module=module)
    batch = ask(head)
    expected = torch.stack(head.evaluate(batch, lambda: module(x)))
    torch.testing.assert_close(head.outputs(batch, x), expected)
    assert head.why_slow is None
    prompt = Parameters(x, module=module)
    batch = ask(prompt)
    torch.testing.assert_close(prompt.outputs(batch, x), module(batch.stacked().view(6, 5, 4)))


def test_a_network_learns_with_the_defaults():
    torch.manual_seed(0)
    module, x = mlp(width=64), torch.randn(100, 4)
    parameters, labels = Parameters(module), (x[:, :3] * x[:, 1:]).argmax(1)
    opt = asktell.GaussianES(parameters, rank=1, budget=12_000, seed=0)
    while not opt.stop_reason:
        batch = opt.ask()
        logits, targets = parameters.outputs(batch, x).mT, labels.expand(len(batch), -1)
        opt.tell(batch, functional.cross_entropy(logits, targets, reduction="none").mean(1))
    parameters.write(opt.result.x)
    assert (module(x).argmax(1) == labels).float().mean() > 0.9
