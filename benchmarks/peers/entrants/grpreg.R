# grpreg: group descent, in C. Groups of one column make its penalties plain MCP and SCAD.
library(grpreg)

prepare <- function(problem, mode) {
  function(tol) {
    grpreg(
      problem$X, problem$y, penalty = paste0("gr", toupper(problem$penalty)), gamma = problem$gamma,
      lambda = problem$alphas, eps = tol, max.iter = 1e9
    )
  }
}

answer <- function(fit) list(coef = fit$beta[-1, ], intercept = fit$beta[1, ])
