"""A small made-up study in WISC_MVPA's layout."""

import json

import numpy as np
import scipy.io

from soslasso import wisc

ROWS, COLUMNS = 40, {8: 14, 2: 11}
JOB = {
    "regularization": "soslasso",
    "alpha": 0.5,
    "lambda": 0.2,
    "shape": "cube",
    "diameter": 4,
    "overlap": 2,
    "data": ["s08.mat", "s02.mat"],
    "data_var": "X",
    "metadata": "metadata.mat",
    "metadata_var": "metadata",
    "subject_id_fmt": "s%02d.mat",
    "target_label": "faces",
    "target_type": "category",
    "orientation": "line",
    "filters": ["rows", "columns"],
    "cvscheme": 2,
    "cvholdout": 1,
    "normalize_data": "zscore",
}


def struct_array(records):
    return np.array([tuple(record.values()) for record in records], [(key, object) for key in records[0]])


def save_set_file(file, sets):
    cells = np.empty((len(sets), len(sets[0])), object)
    for place in np.ndindex(cells.shape):
        cells[place] = np.array(sets[place[0]][place[1]], np.uint32).reshape(-1, 1)
    scipy.io.savemat(file, {"G": cells})


class Lab:
    """Its files are written afresh for each job, so a test may first change the attributes."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        self.folder, self.runs = folder, 0
        self.folds = np.arange(ROWS) // 10 + 1
        self.rows = ~np.isin(np.arange(ROWS), [3, 25])
        self.y = {s: np.concatenate([rng.permutation(10) < 4 for _ in range(4)]) for s in COLUMNS}
        self.X = {s: 3 * rng.normal(size=(ROWS, p)) + 1 for s, p in COLUMNS.items()}
        for s in COLUMNS:
            self.X[s][:, 2:5] += 3 * self.y[s][:, None]
        self.columns = {s: np.arange(p) != 1 for s, p in COLUMNS.items()}
        self.xyz = {s: np.arange(p, dtype=float)[:, None] * [1, 0, 0] for s, p in COLUMNS.items()}
        points = np.column_stack([np.ones(ROWS), *(X[:, 5:7] / 3 for X in self.X.values())]) * [1, 0.9, 0.5, 0.7, 0.2]
        self.similarity = dict.fromkeys(COLUMNS, points @ points.T)
        self.target_fields, self.orientations = {}, {"line": 1}
        self.orders = {s: np.column_stack([rng.permutation(ROWS) for _ in range(25)]) for s in COLUMNS}

    def _metadata(self, s):
        none, index = np.zeros((0, 0)), np.arange(ROWS)
        targets = [("faces", "category", self.y[s][:, None]), ("others", "category", ~self.y[s][:, None])]
        targets.append(("shape", "similarity", self.similarity[s]))
        targets.append(("shape", "embedding", self.X[8][:, 5:7]))
        fields = {"sim_source": none, "sim_metric": none} | self.target_fields
        filters = [("rows", 1, self.rows), ("columns", 2, self.columns[s][:, None])]
        filters += [("early", 1, index < 15), ("late", 1, index >= 30)]
        return {
            "subject": float(s),
            "targets": struct_array([{"label": a, "type": b, "target": c} | fields for a, b, c in targets]),
            "filters": struct_array([{"label": a, "dimension": b, "filter": c} for a, b, c in filters]),
            "coords": struct_array(
                [
                    {"orientation": name, "xyz": sign * self.xyz[s], "ind": 100 + self.xyz[s][:, :1], "ijk": none}
                    for name, sign in self.orientations.items()
                ]
            ),
            "cvind": np.column_stack([index % 2 + 1, self.folds]),
            "runindex": index // 20 + 1,
        }

    def job(self, name="params.json", **changes):
        """Write the files. A key set to None is left out, and `lam` stands for `lambda`."""
        for s, X in self.X.items():
            scipy.io.savemat(self.folder / f"s{s:02}.mat", {"X": X})
        metadata = struct_array([self._metadata(s) for s in sorted(COLUMNS)])
        scipy.io.savemat(self.folder / "metadata.mat", {"metadata": metadata})
        orders = struct_array([{"subject": s, "permutation_index": self.orders[s] + 1} for s in sorted(COLUMNS)])
        scipy.io.savemat(self.folder / "permutations.mat", {"PERMUTATION_INDEX": orders})
        table = JOB | {"lambda" if key == "lam" else key: value for key, value in changes.items()}
        (file := self.folder / name).write_text(json.dumps({k: v for k, v in table.items() if v is not None}))
        return file

    def run(self, options=None, **changes):
        self.runs += 1
        (file,) = wisc.run(self.job(**changes), self.folder / f"out{self.runs}", **{"n_jobs": 1} | (options or {}))
        return wisc.read_results(file)
