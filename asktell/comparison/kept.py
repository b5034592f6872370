"""The finished runs in a comparison's folder, which a later call uses again."""

import json
from pathlib import Path
from typing import Any

from asktell.storage.checkpoint import Checkpoint
from asktell.storage.fingerprint import describe

from .suites import Case

FILE_NAME = "runs.db"


class KeptRuns:
    """The runs on one problem, by method and case. The file may also hold other problems.

    A row is a key `[method, problem, case]` and a run's fields, both as JSON. Rows are only ever
    added: one with no run says that the problem's earlier runs are out of date.
    """

    def __init__(self, folder: Path, problem: object) -> None:
        self._problem = json.loads(json.dumps(describe(problem)))  # as it reads back
        self._file = Checkpoint(folder / FILE_NAME, {}, ["key", "run"])

    def read(self) -> dict[str, dict[str, Any]]:
        """The fields of each run, under its `key`."""
        runs: dict[str, dict[str, Any]] = {}
        for key, fields in self._file.rows():
            if json.loads(str(key))[1] != self._problem:
                continue
            if fields is None:
                runs.clear()
            else:
                runs[str(key)] = json.loads(str(fields))
        return runs

    def key(self, method: object, case: Case | None) -> str:
        return json.dumps([method, self._problem, case])

    def add(self, key: str, fields: dict[str, Any]) -> None:
        self._file.append([key, json.dumps(fields)])

    def discard_all(self) -> None:
        self._file.append([self.key(None, None), None])

    def close(self) -> None:
        self._file.close()
