"""A long run that survives its simulator: two workers, crashes, a timeout and a checkpoint.

The design is a tank with the least metal that holds a cubic metre.
"""

import math
import os
import tempfile
from pathlib import Path

import asktell

SPACE = {"radius": asktell.Float(0.1, 2), "height": asktell.Float(0.1, 4)}


def metal(tank):
    if tank["height"] > 8 * tank["radius"]:
        os._exit(1)  # as a solver might crash on a slender mesh
    return 2 * math.pi * tank["radius"] * (tank["radius"] + tank["height"])


def missing_volume(tank):
    return 1 - math.pi * tank["radius"] ** 2 * tank["height"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for budget in (100, 400):  # the second call goes on where the first ended
            result = asktell.minimize(
                metal,
                SPACE,
                constraints=missing_volume,
                budget=budget,
                seed=0,
                workers=2,
                timeout=60,
                checkpoint=Path(folder) / "tank.db",
            )
            print(f"{result.evaluations} evaluations, {result.failures} crashes: {result.x}")
