"""CUTEst problems of 2 to 12 variables, from OptiProfiler's copy of S2MPJ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_FREE = """
    BRKMCC BROWNBS BROYDN3DLS CAMEL6 CHNROSNB CHNRSNBM CLIFF CLUSTERLS CUBE DANWOODLS DEGDIAG
    DEGTRID DENSCHNA DENSCHNB DENSCHNC DENSCHND DENSCHNE DENSCHNF DEVGLA2 DEVGLA2B DIAGPQB
    DIAGPQE DIAGPQT EGGCRATE EGGCRATEB EIGENALS EIGENBLS ELATVIDUB EXP2B EXPFIT EXPLIN2 EXPQUAD
    GAUSSIAN GENHUMPS HART6 HATFLDA HATFLDB HILBERTA HILBERTB HIMMELBB HIMMELBCLS HIMMELBH HS1
    HS3MOD HS4 HS5 HUMPS JENSMP LEVYMONT5 LOGROS MARATOSB MDHOLE MEXHAT MEYER3 MGH10LS MGH10SLS
    MISRA1DLS NCVXBQP1 NONCVXUN NONDQUAR PENTDI PFIT1LS PFIT2LS PFIT3LS POWELLSQLS POWER PRICE3B
    PSPDOC QINGB RAT43LS RAYBENDL RECIPELS ROSENBRTU SENSORS SIM2BQP SIMBQP SINEVAL SISSER SNAIL
    SSCOSINE SSI TOINTGSS TRIDIA WAYSEA1 WAYSEA1B WAYSEA2B WEEDS YFIT YFITU
"""
_CONSTRAINED = """
    ALJAZZAF ALSOTAME AVGASA AVGASB BT11 BT13 BT3 BT4 BT6 BT8 BT9 BYRDSPHR CANTILVR CB3 CHACONN1
    CSFI1 CSFI2 DEMYMALO EIGENB2 EIGENBCO FLETCHER GIGOMEZ1 GIGOMEZ2 HIMMELP3 HIMMELP4 HIMMELP6
    HONG HS10 HS100 HS100LNP HS100MOD HS101 HS103 HS11 HS111 HS12 HS15 HS17 HS18 HS19 HS20
    HS21MOD HS22 HS24 HS26 HS27 HS29 HS30 HS31 HS32 HS33 HS34 HS35 HS35I HS35MOD HS37 HS41 HS44
    HS46 HS47 HS48 HS49 HS50 HS52 HS53 HS54 HS6 HS60 HS62 HS63 HS68 HS71 HS72 HS74 HS75 HS76
    HS77 HS79 HS80 HS81 HS83 HS86 HS87 HS9 HS93 HS95 HS97 HS98 HUESTIS JANNSON4 LOTSCHD MADSEN
    MADSSCHJ MAKELA2 MARATOS MATRIX2 MIFFLIN2 MINMAXRB POLAK1 POLAK5 POLAK6 READING5 READING9
    ROSENMMX ROSEPETAL S316m322 S365 S365MOD SIMPLLPA SIMPLLPB SPIRAL STANCMIN STREGNE TAME
    TRYmB TWOBARS WOMFLET ZECEVIC3 ZECEVIC4 ZY2
"""
FREE, CONSTRAINED = _FREE.split(), _CONSTRAINED.split()


def half(names, which):
    """Every other name, in alphabetical order: the first and so on tune, the rest report."""
    return {"tuning": names[::2], "reporting": names[1::2], "both": names}[which]


@dataclass
class Problem:
    """`outputs(x)` is the objective, then the inequalities (at most 0), then the equalities."""

    name: str
    x0: np.ndarray
    low: np.ndarray
    high: np.ndarray
    inequalities: int
    equalities: int
    outputs: Callable[[np.ndarray], np.ndarray]

    @property
    def budget(self):
        return 100 * (len(self.x0) + 1)

    def violation(self, x, outputs):
        first = 1 + self.inequalities
        gaps = [self.low - x, x - self.high, outputs[1:first], np.abs(outputs[first:])]
        return np.concatenate(gaps).max()


def load(name):
    """Linear constraints are black boxes like the others, for every solver."""
    from optiprofiler.problem_libs.s2mpj.s2mpj_tools import s2mpj_load

    p = s2mpj_load(name)

    def outputs(x):
        linear = p.aub @ x - p.bub, p.aeq @ x - p.beq
        return np.concatenate([[p.fun(x)], linear[0], p.cub(x), linear[1], p.ceq(x)])

    counts = p.m_linear_ub + p.m_nonlinear_ub, p.m_linear_eq + p.m_nonlinear_eq
    return Problem(name, np.clip(p.x0, p.xl, p.xu), p.xl, p.xu, *counts, outputs)
