"""Classic engineering designs: the cost, the constraints, the bounds and the best known cost."""

import numpy as np


def pressure_vessel(x):
    shell, head, radius, length = x
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += shell**2 * (3.1661 * length + 19.84 * radius)
    volume = np.pi * radius**2 * (length + 4 / 3 * radius)
    return cost, [0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume]


def welded_beam(x):
    weld, lap, height, width = x
    load, span, young, shear = 6000, 14, 30e6, 12e6
    radius = np.hypot(lap / 2, (weld + height) / 2)
    polar = 2 * 2**0.5 * weld * lap * (lap**2 / 12 + ((weld + height) / 2) ** 2)
    direct, torsion = load / (2**0.5 * weld * lap), load * (span + lap / 2) * radius / polar
    stress = (direct**2 + direct * torsion * lap / radius + torsion**2) ** 0.5
    buckling = 4.013 * young * height * width**3 / (6 * span**2)
    buckling *= 1 - height / (2 * span) * (young / (4 * shear)) ** 0.5
    return 1.10471 * weld**2 * lap + 0.04811 * height * width * (span + lap), [
        stress - 13_600,
        6 * load * span / (width * height**2) - 30_000,
        weld - width,
        4 * load * span**3 / (young * height**3 * width) - 0.25,
        load - buckling,
    ]


def speed_reducer(x):
    face, module, teeth, l1, l2, d1, d2 = x
    cost = 0.7854 * face * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
    cost += 7.4777 * (d1**3 + d2**3) - 1.508 * face * (d1**2 + d2**2)
    pitch = module * teeth
    ratios = [
        27 / (face * module * pitch),
        397.5 / (face * pitch**2),
        1.93 * l1**3 / (pitch * d1**4),
        1.93 * l2**3 / (pitch * d2**4),
        ((745 * l1 / pitch) ** 2 + 16.9e6) ** 0.5 / (110 * d1**3),
        ((745 * l2 / pitch) ** 2 + 157.5e6) ** 0.5 / (85 * d2**3),
        pitch / 40,
        5 * module / face,
        face / (12 * module),
        (1.5 * d1 + 1.9) / l1,
        (1.1 * d2 + 1.9) / l2,
    ]
    return cost + 0.7854 * (l1 * d1**2 + l2 * d2**2), np.array(ratios) - 1


DESIGNS = {
    pressure_vessel: ([(0.0625, 6.1875)] * 2 + [(10, 200)] * 2, 5885.33),
    welded_beam: ([(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)], 1.724852),
    speed_reducer: (
        [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)],
        2994.47,
    ),
}
