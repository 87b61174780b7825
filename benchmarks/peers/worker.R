# Times one entrant in R. It speaks the protocol of worker.py, but cannot stop itself at the cap.
suppressPackageStartupMessages(library(Matrix))
name <- commandArgs(trailingOnly = TRUE)
source(file.path("benchmarks", "peers", "entrants", paste0(name, ".R")))

send <- function(reply) {
  cat(jsonlite::toJSON(reply, auto_unbox = TRUE, digits = I(17)), "\n", sep = "")
  flush(stdout())
}

restore <- function(entry) {
  if (!is.list(entry)) return(entry)
  shape <- unlist(entry$shape)
  if (!is.null(entry$csc)) {
    parts <- lapply(entry$csc, restore)
    return(sparseMatrix(x = parts[[1]], i = parts[[2]], p = parts[[3]], dims = shape, index1 = FALSE))
  }
  values <- readBin(entry$file, if (entry$dtype == "float64") "double" else "integer", prod(shape))
  if (length(shape) > 1) dim(values) <- shape
  values
}

time_runs <- function(solve, request, file) {
  clock <- if (request$cpu_time) function() sum(proc.time()[1:2]) else function() as.numeric(Sys.time())
  seconds <- Inf
  for (run in seq_len(request$repeats)) {
    start <- clock()
    fit <- solve(request$tolerance)
    seconds <- min(seconds, clock() - start)
  }
  send(list(seconds = max(seconds, 1e-4), compiling = 0))
  result <- Filter(Negate(is.null), answer(fit))
  coef <- as(as(result$coef, "generalMatrix"), "TsparseMatrix")
  writeBin(c(coef@j, coef@i, as.double(coef@x)), file)
  result$coef <- list(file = file, shape = rev(dim(coef)))
  send(result)
}

send(list(version = as.character(packageVersion(name)), blas = basename(extSoftVersion()[["BLAS"]])))
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- jsonlite::parse_json(line)
  if (is.null(request$folder)) {
    time_runs(solve, request, file.path(folder, "answer"))
  } else {
    problem <- lapply(jsonlite::read_json(file.path(request$folder, "problem.json")), restore)
    folder <- request$folder
    problem$work <- request$work
    solve <- prepare(problem, request$mode)
    invisible(gc())
    send(list(preparing = 0))
  }
}
