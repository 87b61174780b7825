"""One seed's results on disk, so that a run can be stopped and resumed."""

import dataclasses
import json
from pathlib import Path

from .problems import Case
from .report import Row
from .runner import Result


class Ledger:
    def __init__(self, file: Path) -> None:
        self._file, self.notes = file, {}
        self._read()

    def _read(self) -> None:
        saved = json.loads(self._file.read_text()) if self._file.exists() else {"rows": {}, "notes": {}}
        self._rows, self.notes = saved["rows"], saved["notes"] | self.notes

    def row(self, case: Case) -> Row | None:
        if case.name not in self._rows:
            return None
        shape, results = self._rows[case.name]
        return Row(case, tuple(shape), {name: Result(**fields) for name, fields in results.items()})

    def rows(self, cases: dict[str, Case]) -> list[Row]:
        return [row for case in cases.values() if (row := self.row(case))]

    def enter(self, row: Row) -> None:
        """Entrants that did not run this time keep their earlier results, and so do other runs' problems."""
        self._read()
        _, results = self._rows.setdefault(row.case.name, (row.shape, {}))
        for name, result in row.results.items():
            results[name] = dataclasses.asdict(dataclasses.replace(result, objectives=None))
        self._file.parent.mkdir(exist_ok=True)
        partial = self._file.with_suffix(".partial")
        partial.write_text(json.dumps({"rows": self._rows, "notes": self.notes}))
        partial.replace(self._file)
