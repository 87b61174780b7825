# glmnet: coordinate descent with strong rules, in C++.
library(glmnet)
# R loads code at its first use, which must not fall on the clock.
for (family in c("gaussian", "binomial")) {
  for (sparse in c(FALSE, TRUE)) {
    x <- matrix(sin(1:60), 20)
    glmnet(if (sparse) as(x, "CsparseMatrix") else x, rep(0:1, 10), family)
  }
}
invisible(glmnet(matrix(sin(1:60), 20), survival::Surv(1:20, rep(0:1, 10)), "cox", cox.ties = "efron"))

prepare <- function(problem, mode) {
  family <- switch(problem$loss, squared = "gaussian", logistic = "binomial", problem$loss)
  if (is.matrix(problem$y)) family <- "mgaussian"
  options <- list(
    family = family, alpha = problem$l1_ratio, lambda = problem$alphas, standardize = FALSE,
    type.gaussian = if (family == "gaussian") mode else "naive",
    type.logistic = if (family == "gaussian") "Newton" else mode,
    type.multinomial = if (problem$penalty == "joint") "grouped" else "ungrouped"
  )
  if (family == "cox") {
    options$cox.ties <- problem$ties
    problem$y <- survival::Surv(problem$y + 1, problem$events)  # it refuses a time of 0
    if (!is.null(problem$strata)) problem$y <- stratifySurv(problem$y, problem$strata + 1)
  }
  if (problem$work == "cv") {
    options <- c(options, list(foldid = problem$folds + 1, parallel = problem$cores > 1))
    if (problem$cores > 1) doParallel::registerDoParallel(cores = problem$cores)
  }
  method <- if (problem$work == "cv") "cv.glmnet" else "glmnet"
  function(tol) {
    control <- list(thresh = tol, maxit = 1e9, fdev = 0, devmax = 1)  # no early stopping
    # The data go by name, since glmnet keeps its call.
    do.call(method, c(alist(problem$X, problem$y, control = control), options))
  }
}

answer <- function(fit) {
  if (inherits(fit, "cv.glmnet")) return(c(answer(fit$glmnet.fit), chosen = fit$lambda.min))
  list(coef = if (is.list(fit$beta)) do.call(rbind, fit$beta) else fit$beta, intercept = if (!is.null(fit$a0)) t(fit$a0))
}
