"""What to measure at the end of a noisy search for a front."""

import math

from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.core.noise.recommendation import NoisyRecommendation
from asktell.core.tally import Verdict


class CompromiseRecommendation(NoisyRecommendation):
    """The algorithm's compromise as it stands: no one objective can judge a rival to it."""

    def see(self, generation: Generation, all_at_mean: bool) -> None:
        super().see(Generation(generation.points, generation.losses), all_at_mean)

    def _unmeasured(self, estimate: Array) -> Verdict:
        return Verdict(self._row(estimate), math.nan, error=math.inf)

    def _rivals(self) -> tuple[Array, ...]:
        return ()
