"""What each change of one variable did, and how far that still holds."""

import copy
import math

import numpy as np

from asktell.storage import Savable

from .linkage import Linkage
from .slots import Slots
from .trial import Trial

UNTRIED, HELPFUL, NEUTRAL, HARMFUL = range(4)
_SAME_EFFECT = 1e-9  # relative to the outputs
_DRIFT_MEMORY = 0.05
_SURE = 50.0  # a hazard that leaves no doubt
_HINT_HAZARD = 3.0
_MOST_CHANGED = 200  # variables; a longer jump leaves nothing known
_FOREIGN_HAZARD = 0.3  # of a move in another neighbourhood
_AFTER_A_FAILURE = 3.0  # drifts
_TAIL = 3  # the power by which a change of an effect gets rarer with its size
_LEAST_CHANCE = 0.002  # for an effect that is in doubt
_FORECASTS_TRUSTED = 1.0  # expected successes, after which experience outweighs the forecast


class EffectTable(Savable):
    """A slot's effect still holds with the chance `exp(-hazard)`. Times count the moves."""

    def __init__(self, slots: Slots) -> None:
        count = len(slots.owners)
        self.effects, self.hazards = np.zeros((count, 1)), np.full(count, _SURE)
        self.measured_at, self.changed_at = np.full(count, -1), np.zeros(len(slots.columns), int)

    def copy(self) -> EffectTable:
        copied = copy.copy(self)
        vars(copied).update({name: array.copy() for name, array in vars(self).items()})
        return copied

    def forget(self, slots: int | slice, promise: float = 1.0) -> None:
        self.effects[slots], self.measured_at[slots] = 0, -1
        self.hazards[slots] = _SURE if promise == 1 else promise


class Effects(Savable):
    """An effect is the change of the loss and of each constraint. It is NaN after a failure.

    When a variable changes, the effects of those that are linked with it fall into doubt.
    """

    def __init__(self, slots: Slots) -> None:
        self._slots, self.linkage = slots, Linkage(len(slots.columns))
        self.table = self._at_home = EffectTable(slots)
        self._drift = np.zeros(1)  # by how much an effect changes, when it does
        self._time = 0
        self._successes, self._forecasts = np.full((2, 4), _FORECASTS_TRUSTED)  # of each kind

    def needs(self, here: Trial) -> np.ndarray:
        """By how many drifts each effect would have to change for its slot to improve."""
        effects, limits = self.table.effects, here.outputs[1:]
        if effects.shape[1] != len(here.outputs):
            return np.zeros(len(effects))
        drift = self._drift + 1e-150
        needs = effects[:, 0] / drift[0]
        if len(limits):
            excess = np.maximum(limits + effects[:, 1:], 0).sum(axis=1) - here.rank[0]
            needs = np.where(excess, excess / drift[1:].sum(), needs)
        needs[np.isnan(needs)] = _AFTER_A_FAILURE
        return np.clip(needs, -1e9, 1e9)

    def forecast(self, here: Trial) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slot's kind, and its chance to improve, with and without what experience adds."""
        hazards, needs = self.table.hazards, self.needs(here)
        kinds = (NEUTRAL + np.sign(needs).astype(int)) * (self.table.measured_at >= 0)
        doubts = -np.expm1(-hazards)
        turns = doubts / 2 / (1 + np.abs(needs) / np.sqrt(np.maximum(hazards, 1))) ** _TAIL
        plain = np.where(needs < 0, 1 - turns, turns)
        corrections = np.minimum(self._successes / self._forecasts, 2)
        corrections[[UNTRIED, HELPFUL]] = 1
        return kinds, np.maximum(plain * corrections[kinds], doubts * _LEAST_CHANCE), plain

    def score(self, kind: int, forecast: float, has_improved: bool) -> None:
        self._forecasts[kind] += forecast
        self._successes[kind] += has_improved

    def record(
        self, slot: int, effect: np.ndarray, parent: Trial, here: Trial, noise: float
    ) -> None:
        """The effect at `parent`, which the search may have left for `here`."""
        self._expect(len(effect))
        table, slots = self.table, self._slots
        if not math.isnan(effect[0]):
            tolerance = _SAME_EFFECT * np.abs(parent.outputs)
            effect = np.where(np.abs(effect) > tolerance, effect, 0)
            self._compare(slot, effect, tolerance + noise)
        table.effects[slot], table.measured_at[slot], table.hazards[slot] = effect, self._time, 0
        if parent is not here:
            differing = (parent.row != here.row)[slots.columns]
            table.hazards[slot] = self.linkage.chances(slots.owners[slot])[differing].sum()

    def confirm(self, slots: list[int]) -> None:
        self.table.measured_at[slots], self.table.hazards[slots] = self._time, 0

    def hint(self, slots: np.ndarray, effects: np.ndarray, spreads: np.ndarray) -> None:
        """Estimates, for those of `slots` that have not been tried."""
        self._expect(effects.shape[1])
        table = self.table
        is_new = table.measured_at[slots] < 0
        table.effects[slots[is_new]], table.hazards[slots[is_new]] = effects[is_new], _HINT_HAZARD
        self._drift = np.where(self._drift, self._drift, spreads)

    def _expect(self, outputs: int) -> None:
        """Failures may come before the number of constraints is known."""
        if outputs != len(self._drift):
            self._drift = np.zeros(outputs)
            for table in self.table, self._at_home:
                table.effects = np.zeros((len(table.effects), outputs))

    def _compare(self, slot: int, effect: np.ndarray, tolerance: np.ndarray) -> None:
        table, variable = self.table, self._slots.owners[slot]
        if not self._drift.all():
            self._drift = np.where(self._drift, self._drift, np.abs(effect))
        if table.measured_at[slot] < 0 or math.isnan(table.effects[slot, 0]):
            return
        is_changed = table.changed_at > table.measured_at[slot]
        is_changed[variable] = False
        if len(changed := np.flatnonzero(is_changed)):
            change = np.abs(effect - table.effects[slot])
            is_altered = change > tolerance
            self.linkage.see(variable, changed, bool(is_altered.any()))
            change /= max(table.hazards[slot], 1) ** 0.5
            self._drift += _DRIFT_MEMORY * is_altered * (change - self._drift)

    def move(self, old: np.ndarray, new: np.ndarray, changed: np.ndarray, is_foreign: bool) -> None:
        """From one row to another, which differs in the `changed` variables."""
        table, slots = self.table, self._slots
        self._time += 1
        table.changed_at[changed] = self._time
        if len(changed) > _MOST_CHANGED:
            return table.forget(slice(None))
        for variable in changed.tolist():
            if slots.is_choice[variable]:
                self._rebase(
                    slots.of(variable), slots.held(variable, old), slots.held(variable, new)
                )
            else:
                table.forget(slots.of(variable))
        table.hazards += self.linkage.hazards(changed)[slots.owners] + _FOREIGN_HAZARD * is_foreign

    def _rebase(self, own: slice, left: int, taken: int) -> None:
        """A choice's options are measured from the one that it holds."""
        table = self.table
        table.effects[left], table.hazards[left], table.measured_at[left] = 0, 0, self._time
        if math.isnan(table.effects[taken, 0]):
            table.forget(taken)
        table.effects[own] -= table.effects[taken]
        table.hazards[own] += table.hazards[taken]
        table.measured_at[own] = np.minimum(table.measured_at[own], table.measured_at[taken])

    def leave_home(self) -> None:
        self._at_home = self.table.copy()

    def return_home(self) -> None:
        self.table = self._at_home
