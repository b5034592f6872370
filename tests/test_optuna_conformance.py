import pytest

cases = pytest.importorskip("optuna.testing.pytest_samplers")
from asktell.adapters.optuna import Sampler  # noqa: E402


class TestOptunasOwn(cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase):
    @pytest.fixture(params=["auto", "fd"])
    def sampler(self, request):
        return lambda: Sampler(request.param, seed=0)


class TestOptunasOwnForSeveralObjectives(cases.MultiObjectiveSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return lambda: Sampler(seed=0)
