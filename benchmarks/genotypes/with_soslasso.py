"""One lasso path by soslasso. Prints its time and memory."""

import argparse
import json
import mmap
import os
import re
import resource
import threading
import time
from pathlib import Path

import numpy as np

import soslasso as sl

_WARM_UP = np.s_[:4000, :4000]
_FILE_SHARE = 0.2  # of a limit, which the file's pages may take


def _memory(kind: str) -> int:
    return 1024 * int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _evict(genotypes: sl.Genotypes) -> None:
    """Take the file out of this process and out of the system's cache, as a want of memory would."""
    (file,) = genotypes.calls.files
    file._memory.madvise(mmap.MADV_DONTNEED)
    with file.path.open("rb") as stream:
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _watch_memory(seen: list[int], genotypes: sl.Genotypes, limit: int | None) -> None:
    libraries = _memory("RssFile")
    while True:
        seen.append(_memory("RssAnon"))
        if limit and _memory("RssFile") - libraries > _FILE_SHARE * limit:
            _evict(genotypes)
        time.sleep(0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("result", type=Path)
    parser.add_argument("cores", type=int)
    parser.add_argument("--limit", type=int, help="bytes that it may allocate; the file is then kept out of memory too")
    given = parser.parse_args()
    bed, y, alphas = given.folder / "cohort.bed", *(np.loadtxt(given.folder / f"{n}.txt") for n in ("y", "alphas"))
    if given.limit:
        resource.setrlimit(resource.RLIMIT_DATA, (given.limit, given.limit))
    sl.path(sl.Genotypes(bed)[_WARM_UP], y[_WARM_UP[0]], max_size=600)  # loads the compiled kernels
    if given.limit:
        _evict(sl.Genotypes(bed))
    with bed.open("rb") as stream:
        while not given.limit and stream.read(1 << 24):
            pass

    started = time.perf_counter(), time.process_time()
    genotypes, seen = sl.Genotypes(bed, n_jobs=given.cores), list[int]()
    threading.Thread(target=_watch_memory, args=[seen, genotypes, given.limit], daemon=True).start()
    fit = sl.path(genotypes, y, alphas=alphas, standardize=True)
    wall, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
    assert fit.converged.all()
    np.save(given.result, fit.coef[[-1]].toarray()[0])
    sizes = {"GB of its own": max(seen), "GB with the file": _memory("VmHWM")}
    sizes["GB from disk"] = 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    figures = {"wall": wall, "cpu": cpu, "active": int(fit.size[-1])}
    print(json.dumps(figures | {name: size / 1e9 for name, size in sizes.items()}))


if __name__ == "__main__":
    main()
