# conquer: proximal gradient steps on the smoothed check loss, in C++.
library(conquer)
invisible(conquer.reg(matrix(sin(1:60), 20), cos(1:20), c(0.1, 0.2), kernel = "logistic"))

prepare <- function(problem, mode) {
  n <- nrow(problem$X)
  lambda <- problem$alphas * sqrt((n - 1) / n)  # it scales the columns by their sample deviations
  # At the median, the uniform kernel gives Huber's loss over twice its delta.
  huber <- problem$loss == "huber"
  if (huber) lambda <- lambda / (2 * problem$parameter)
  function(tol) {
    conquer.reg(
      problem$X, problem$y, lambda, tau = problem$quantile, kernel = if (huber) "uniform" else "logistic",
      h = problem$parameter, epsilon = tol, iteMax = 1e8
    )
  }
}

answer <- function(fit) {
  falling <- fit$coeff[, rev(seq_len(ncol(fit$coeff)))]
  list(coef = falling[-1, ], intercept = falling[1, ])
}
