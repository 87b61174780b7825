"""One lasso path by adelie, on its own file of SNPs. Arguments: the folder, the file for the result, and the cores."""

import sys
import time
from pathlib import Path

import adelie as ad
import numpy as np

folder, result, cores = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
y, alphas = np.loadtxt(folder / "y.txt"), np.loadtxt(folder / "alphas.txt")
file = ad.io.snp_unphased(str(folder / "counts.snpdat"), read_mode="mmap")
if not (folder / "counts.snpdat").exists():
    file.write(np.asarray(np.memmap(folder / "counts.bk", np.int8, "c")).reshape(-1, len(y)).T)
file.read()
X = ad.matrix.snp_unphased(file, n_threads=cores)
means, squares, weights = np.empty(X.shape[1]), np.empty(X.shape[1]), np.full(len(y), 1 / len(y))
X.mul(np.ones(len(y)), weights, means)  # these also bring the file into memory
X.sq_mul(weights, squares)

started = time.perf_counter(), time.process_time()
# A penalty in proportion to each standard deviation is the lasso on standardised columns.
options = {"penalty": np.sqrt(squares - means**2), "early_exit": False, "progress_bar": False}
state = ad.grpnet(X, ad.glm.gaussian(y), lmda_path=alphas, n_threads=cores, **options)
seconds = time.perf_counter() - started[0], time.process_time() - started[1]
np.savetxt(result, np.append(seconds, state.betas[-1].toarray()))
