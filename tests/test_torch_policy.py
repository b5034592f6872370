import numpy as np
import pytest
from asktell.adapters.gymnasium import GymTask
from asktell.adapters.rps import RockPaperScissors

from asktell import NaturalPolicyGradient, Reinforce
from asktell.policies import Gaussian, LinearPolicy
from asktell.policies.policy import Decisions

torch = pytest.importorskip("torch")

from asktell.adapters.torch_policy import TorchPolicy  # noqa: E402


@pytest.mark.parametrize(
    ("actions", "outputs"), [(3, 3), (Gaussian(1), 1)], ids=["categorical", "gaussian"]
)
def test_derivatives_match_the_numpy_policy(actions, outputs):
    ours, theirs = (
        LinearPolicy(1, actions),
        TorchPolicy(torch.nn.Linear(1, outputs).double(), actions),
    )
    rng = np.random.default_rng(0)
    (x, direction), inputs = rng.normal(size=(2, ours.x0.size)), rng.normal(size=(5, 1))
    taken = [ours.act(x, row, rng) for row in inputs]
    np.testing.assert_allclose(theirs.score(x, inputs, taken), ours.score(x, inputs, taken))
    products = [Decisions(p, x, inputs).fisher_product(direction) for p in (ours, theirs)]
    np.testing.assert_allclose(*products)


@pytest.mark.parametrize("method", [Reinforce, NaturalPolicyGradient])
def test_a_module_learns_and_changes_only_when_written(method):
    module, game = torch.nn.Embedding.from_pretrained(torch.zeros(3, 3), False), RockPaperScissors()
    policy = TorchPolicy(module, 3)
    opt = method(policy, seed=0)
    for _ in range(10):
        batch = opt.ask()
        # The game's own table is the embedding's transpose.
        opt.tell(batch, game(np.asarray(batch).reshape(-1, 3, 3).transpose(0, 2, 1)))
    assert not module.weight.any()
    policy.write(opt.x)
    assert module.weight.argmax(1).tolist() == [0, 1, 2]


def test_a_module_with_dropout_and_frozen_layers_plays_gymnasium():
    frozen = torch.nn.Linear(4, 8).requires_grad_(False)
    module = torch.nn.Sequential(frozen, torch.nn.Dropout(), torch.nn.Linear(8, 2))
    task = GymTask("CartPole-v1", policy=TorchPolicy(module, 2))
    batch = Reinforce(task.policy, seed=0).ask()
    assert task.x0.size == 18
    assert [len(e) for e in task(batch)] == [len(e) for e in task(batch)]
    assert module.training


def test_a_wrong_number_of_outputs_is_explained():
    with pytest.raises(ValueError, match="must give 2 output"):
        GymTask("CartPole-v1", policy=TorchPolicy(torch.nn.Linear(4, 3), 2))


class Around(torch.nn.Module):
    """`use(layer, observations)`, then a last layer of zeros."""

    def __init__(self, layer, use):
        super().__init__()
        self.layer, self.use, self.head = layer, use, torch.nn.Linear(4, 2)
        torch.nn.init.zeros_(self.head.weight)

    def forward(self, observations):
        return self.head(self.use(self.layer, observations))


def encoder():
    return torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)


MIXING = {
    "recurrent": lambda: Around(torch.nn.GRU(4, 4), lambda gru, x: gru(x)[0]),
    "attention": lambda: Around(encoder(), lambda layer, x: layer(x)),
    "centring": lambda: Around(None, lambda _, x: x - x.mean(0)),
    "with its state": lambda: torch.nn.GRU(4, 2),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_module_that_mixes_the_rows_of_a_batch_is_refused(name):
    policy = TorchPolicy(MIXING[name](), 2)
    with pytest.raises(ValueError, match="history in the observation"):
        policy.probabilities(policy.x0, np.random.default_rng(0).normal(size=(5, 4)))
    with pytest.raises(ValueError, match="history in the observation"):
        GymTask("CartPole-v1", policy=policy)(Reinforce(policy, seed=0).ask())


WITHIN_A_ROW = {
    "attention": lambda: Around(encoder(), lambda layer, x: layer(x).mean(1)),
    "gru": lambda: Around(torch.nn.GRU(4, 4, batch_first=True), lambda f, x: f(x)[0][:, -1]),
    "lstm": lambda: Around(torch.nn.LSTM(4, 4, batch_first=True), lambda f, x: f(x)[0][:, -1]),
}


@pytest.mark.parametrize("name", WITHIN_A_ROW)
def test_the_fisher_product_through_a_sequence_in_each_observation(name):
    torch.manual_seed(0)
    policy, rng = TorchPolicy(WITHIN_A_ROW[name](), 2), np.random.default_rng(0)
    x, direction = rng.normal(0, 0.3, (2, policy.x0.size))
    inputs = rng.normal(size=(5, 3, 4))
    expected = np.zeros_like(x)
    for row, chances in zip(inputs, policy.probabilities(x, inputs)):
        for action, chance in enumerate(chances):
            score = policy.score(x, row[None], [action])
            expected += chance * score * (score @ direction) / len(inputs)
    product = Decisions(policy, x, inputs).fisher_product(direction)
    np.testing.assert_allclose(product, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_rounding_is_not_taken_for_mixing(dtype):
    torch.manual_seed(0)
    sizes = [(16, 256), (256, 256), (256, 2)]
    policy = TorchPolicy(torch.nn.Sequential(*(torch.nn.Linear(*s) for s in sizes)).to(dtype), 2)
    chances = policy.probabilities(policy.x0, np.random.default_rng(0).normal(0, 30, (9, 16)))
    np.testing.assert_allclose(chances.sum(1), 1)
