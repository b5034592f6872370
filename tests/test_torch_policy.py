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
