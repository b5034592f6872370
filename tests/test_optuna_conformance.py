import pytest

cases = pytest.importorskip("optuna.testing.pytest_samplers")
from asktell.adapters.optuna import Sampler  # noqa: E402


class TestOptunasOwn(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.SingleOnlySamplerTestCase
):
    @pytest.fixture(params=["auto", "fd"])
    def sampler(self, request):
        return lambda: Sampler(request.param, seed=0)
