# One lasso path by bigstatsr, on a cohort's counts.bk. Arguments: the folder, and the file for the result.
# big_spLinReg would fit one such path for each of its folds, which is also all that it spreads over cores.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(bigstatsr))
within <- function(name) file.path(arguments[1], name)
y <- scan(within("y.txt"), quiet = TRUE)
alphas <- scan(within("alphas.txt"), quiet = TRUE)
n <- length(y)
p <- file.size(within("counts.bk")) / n
X <- FBM.code256(n, p, code = c(0:2, rep(NA, 253)), backingfile = within("counts"), create_bk = FALSE)
none <- function(rows) matrix(0, rows, 0)
invisible(big_colstats(X))  # brings the file into memory

time <- system.time({
  centred <- y - mean(y)
  sums <- bigstatsr:::bigsummaries(X, 1:n, 1:p, none(n), centred, rep(1L, n), 1L)
  centre <- drop(sums$sumX) / n
  scale <- sqrt(drop(sums$sumXX) / n - centre^2)
  watched <- 1:1000  # it returns the fit that does best on these rows, which are training rows so that it is the last
  fit <- bigstatsr:::COPY_cdfit_gaussian_hsr(
    X, centred, 1:n, 1:p, none(n), alphas, centre, scale, rep(1, p), drop(sums$sumXY) / (n * scale),
    1, 1e-5, 1000, 50000, watched, none(length(watched)), centred[watched], 1000, 1000
  )
})
write(format(c(time[[3]], time[[1]] + time[[2]], fit[[1]] / scale), digits = 17), arguments[2], 1)
