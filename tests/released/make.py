"""Write `0.1.0.tar.xz`: files as release 0.1.0 (commit 23f3dba) stored them, and what it made of them.

The archive is never made again by later code. From the project's root, with that commit checked out in OLD:

    PYTHONPATH=OLD/src python -m tests.released.make OLD
"""

import contextlib
import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

import soslasso as sl
from tests.released import recipes
from tests.study.lab import Lab as StudyLab
from tests.test_docs import blocks
from tests.wisc.lab import Lab as WiscLab

ARCHIVE = Path(__file__).resolve().with_name("0.1.0.tar.xz")
N_CHECKPOINTS = 2


def write_json(file, content):
    Path(file).write_text(json.dumps(content), encoding="utf-8")


def fitted_models(table):
    """Each model's file name, the model, and what it predicts from."""
    for name, sets in recipes.sets().items():
        yield f"sets-{name}", sets, None
    for name, penalty in recipes.penalties().items():
        yield f"penalty-{name}", penalty, None
    for name, (estimator, data) in recipes.estimators().items():
        X, y = recipes.arguments(table, data)
        yield name, estimator.fit(X, y), X
    for name, (options, data) in recipes.paths().items():
        X, y = recipes.arguments(table, data)
        yield f"path-{name}", sl.path(X, y, n_alphas=4, alpha_min_ratio=0.1, **options), X
    for name, (options, _) in recipes.tables().items():
        rows, out = recipes.table_for(table, name), "fit" if name == "regression" else None
        yield f"table-{name}", sl.fit_table(rows, n_folds=3, jobs=1, out=out, **options).model, rows


def save_models():
    recipes.simulate().to_csv("table.csv", index=False)
    for name, model, X in fitted_models(pd.read_csv("table.csv")):
        sl.save(model, f"models/{name}")
        write_json(f"models/{name}.json", {"attributes": recipes.flatten(model), "answers": recipes.answers(model, X)})


def save_study():
    Path("study").mkdir()
    StudyLab(Path("study")).run(out="study/results", permutations={"maps": 4, "accuracy": 2})
    for checkpoint in sorted(Path("study/results").glob("checkpoints/*/*.npz"))[N_CHECKPOINTS:]:
        checkpoint.unlink()


def save_wisc_results():
    Path("wisc").mkdir()
    for suffix in ("mat", "json"):
        job = WiscLab(Path("wisc")).job(f"{suffix}.json", cvholdout=[1, 2], lam=[0.1, 0.2], SaveResultsAs=suffix)
        (file,) = sl.wisc.run(job, "wisc/results", n_jobs=1)
        write_json(f"wisc/expected-{suffix}.json", recipes.flatten(sl.wisc.read_results(file)))


def save_manual(root):
    pages = [root / "README.md", *sorted((root / "docs").rglob("*.md"))]
    write_json("manual.json", {str(page.relative_to(root)): blocks(page) for page in pages if blocks(page)})


def drop_pictures():
    """They would be most of the archive, and no program reads them."""
    for report in Path().rglob("report.html"):
        report.write_bytes(re.sub(rb"base64,[\w+/=]+", b"base64,", report.read_bytes()))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(root):
    assert Path(sl.__file__).is_relative_to(root), "Put the release's src on PYTHONPATH."
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_models()
        save_study()
        save_wisc_results()
        save_manual(root)
        drop_pictures()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
