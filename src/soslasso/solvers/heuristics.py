"""The solvers' tuned numbers. A poor value costs time, never accuracy: the certificate has the last word.

Work and costs are counted in multiplications, as in a product of a matrix and a vector.
"""

WORK_PER_CALL = 3e9  # of a kernel, after which Python can see an interrupt
CACHED_VALUES = 12_000  # at a time, so that temporaries stay in cache
MANY_COLUMNS = 100  # past this, results keep only the columns in use

# Goals
GOAL_SHARE = 0.3  # of the error allowed, which leaves a margin for the certificate's own dual point
RETRIES = 2  # when a fit falls short though no column is missing
RETRY_TIGHTENING = 1e-3
POLISHING = 1e-6  # times tol
ROUGH_GAP = 1e-3  # relative, for an alpha that is only a step towards the next
NULL_GAP, NULL_MAX_ITER = 1e-12, 200  # for the fit of the unpenalised columns alone

# Stepping from one alpha to the next
LONGEST_FALL = 0.3  # a convex fit starts from one whose alpha is at most 1 / this times its own
MOST_STEPS = 40  # put between two of the caller's alphas
FEW_COLUMNS = 50  # least squares on so few needs no such steps
LONGEST_LEAD = 2.5  # the path is extrapolated by at most this many of its last steps

# The pilot fit that measures a loss's scale
PILOT_ROUNDS = 6
PILOT_SETTLED = 0.1  # a smaller change in the scale is not worth another
PILOT_FLOOR = 1e-3  # of y's own scale. Less means that most rows are fitted exactly, which measures no noise

# Planning a run
RUN_VALUES = 8_000_000  # the most gradients or residuals that it may hold
SHORTEST_RUN = 4  # however many that is
STOPPABLE_RUN = 8  # the most alphas, where a limit on the size may end the path
COLUMN_SHARE = 0.1  # of all the columns, how many it pays to work on, to be spared passes over X
SHARED_ENTRIES = 5e7  # that share is of at most this much of X, which bounds the copies
SPARE_COLUMNS = 100  # beyond it, for each task and output
LEAST_GROWTH = 0.25  # there is also room for the support to double or, where copies are large, to grow by this
SHORT_ALL_BELOW = 1.5e6  # entries of X: the most that it pays to copy whole for the shortest run
LONG_PATH, NARROW = 20, 4  # so many alphas, with at most so many columns to a row, end up using most of them
FIRST_REACH, LEAST_REACH, MOST_REACH = 1.1, 0.1, 2.0  # how far a run takes log alpha
REACH_AFTER_MISS, REACH_AFTER_HIT = 0.7, 1.15  # factors on it
# A column is considered if its level passes the last alpha times max(SHARE * fall ** POWER, LEAST).
FLOOR_SHARE, FLOOR_POWER, FLOOR_LEAST = 0.9, 1.2, 0.2

# Certifying a run
MOST_STRAY = 0.15  # of a residual from its segment, as a share of a typical column's threshold
FIRST_SEGMENT = 8  # alphas
CHEAP_PRODUCT = 1e6  # takes less time than avoiding it would
MOST_COPIED = 4e6  # entries of X

# Proximal Newton
NEWTON_ALL_BELOW = 1.5e6  # entries of X, up to which it pays to work on every column
SMALL_FACTOR = 150  # candidates; past this, a factor must earn its keep
MOST_CANDIDATES = 5000  # two matrices of 200 MB, and a factor that Ctrl-C can wait for
LAPACK_FACTOR = 250  # free candidates, past which LAPACK makes a new factor
FREE_PER_ROW = 1.5
LARGE_GRAM = 2e7  # work on a Gram matrix that is worth returning to Python for
STALE_PER_FREE, STALE_SPARE = 2.5, 200  # with more candidates than this, a renewal will forget most
FAR_BACK = 8.0  # going up by this factor in alpha, a new factor costs less than the deletions
FINE_GAP = 1e-12  # below this nothing would certify more digits, but they cost only a step or two
ROW_COST = 30.0  # of evaluating the loss on one row
SPARSE_COST = 5.0  # of a sparse column's entry, beside a dense one's
SCRATCH_COST, COUPLING_COST = 4.0, 20.0  # a row, for each column of a Gram matrix: if sparse; if rows are coupled
ROUND_COST = 20.0  # of one active-set round, for each entry of the Gram matrix
BLOCK_SPEED = 8.0  # of a matrix product, beside a product with one vector
MOST_ROUNDS, ROUND_ENTRIES = 20, 20_000_000  # in one step: rounds, and rounds times entries of the Gram matrix
FORGET_BELOW = 0.9  # of its threshold: a renewal drops an idle candidate whose gradient is smaller
RENEWAL_CREDIT = 0.3  # of a step, which a fresh Gram matrix is expected to save
SLOW_STEP = 0.3  # one that leaves this share of the error counts for all that its pace foretells
# The factor keeps an earlier ridge while log alpha drifts by less than min(MOST, PER_FREE * (free - FREE)).
DRIFT_MOST, DRIFT_PER_FREE, DRIFT_FREE = 0.3, 0.002, 40
MOST_CAUTION = 0.3  # columns this near their thresholds, as a share, are admitted ahead of need
TREND_CAUTION = 0.25  # times that, once the gradients' trends are known
FIRST_BATCH, LARGEST_BATCH = 32, 600  # columns admitted at once
# With TALL rows to a candidate, one pass admits TOPPED_UP columns within TOP_UP_SHARE as cheaply as a SMALL_BATCH.
TALL, SMALL_BATCH, TOPPED_UP, TOP_UP_SHARE = 8, 16, 24, 0.7
CORRECTING_MOVE = 0.3  # of the last alpha's move; a shorter one leaves the gradients' trends as they were
SPEED_MARGIN, SPEED_DECAY = 1.5, 0.97  # on the fastest gradient seen, and on the estimate so far

# The alphas that it steps over
SKIPPED_COST = 5e5  # of a step, past which that is worth a call from Python
SKIP_FALL = 0.6  # the least ratio of the two alphas that others are interpolated between
SKIP_LEEWAY = 3.0  # on the goal, since an interpolated fit's gap is known closely
SKIP_CAUTION, SKIP_SETBACK = 2.0, 2.0  # on the gap expected; and on that, each time that an interpolation fails
SHORTEST_WAIT = 5  # alphas that will not be skipped, for which it pays to stop looking
BEND_DECAY = 0.5  # on the path's bend so far, at each alpha solved

# Its conjugate gradients, and the choice between them and the factor
GRADIENT_COST, VECTOR_COST = 60.0, 6.0  # of one step, for each candidate and each row, beside the entries
FACTOR_SPEED = 4.0  # of building a Gram matrix or a factor, beside a product with one vector
COUNTING_SPEED = 8.0  # beyond that, for the Gram matrix of packed columns under the squared loss
UPKEEP_COST = 4.0  # of a round with the factor, for each of its entries
RENEWED_SHARE = 0.05  # of the steps, which would build them again
SPARE_STEPS = 3  # at each alpha, beside those that the pace calls for
MOST_CROWDING = 0.6  # free candidates for each row, as far as the first guess at the pace goes
CROWDING_MARGIN = 1.5  # on the share of a column that the others explain, which stands in for that once it is known
MOST_GRADIENT_STEPS = 100  # on one model
ITERATIVE_LEEWAY, ROUGH_LEEWAY = 2.5, 10.0  # on the goal, since each digit costs them as much as the last
MODEL_SHARE = 0.8  # of that, which they aim for
FORCING, QUADRATIC_FORCING = 1e-3, 1e-4  # or this share of the model's first gap, before other columns are looked at
UNSETTLED_FORCING, MANY_ENTERING = 1e-2, 0.02  # the same, while this share of the candidates are new
ITERATIVE_CAUTION = 1.0  # as TREND_CAUTION
IDLE_SHARE = 0.3  # with more of the candidates at zero, those far from entering are forgotten

# Ridge paths
RIDGE_PASSES = 16  # over X at each alpha, which a decomposition spares
LARGEST_SPECTRUM = 2000  # rows or columns, whichever are fewer; Ctrl-C must wait for it

# Descent
DESCENT_ALL_BELOW = 4e6  # as NEWTON_ALL_BELOW
NARROW_ABOVE = 1.5e5  # entries in the working set, past which each alpha iterates on fewer columns
NEAR_CONVEX, NEAR_NONCONVEX = 0.96, 0.7  # those whose levels pass this share of alpha
NEAR_AFTER_MISS = 0.995
NEAR_COLUMNS = 200  # at most so many more than the support, for each task and output
TRAIL = 40  # recent fits, kept as starts
HURRIED_ALPHAS = 4  # after sweeps alone fail to solve one alpha, this many go straight to Newton's method
MOST_STALLS, STALLED = 5, 0.7  # iterations in a row that leave this share of the error
MOST_RESWEEPS, RESWEEP_TIGHTENING = 4, 0.3
STIFFENING, MOST_STIFFENINGS = 8, 20  # of the sweeps' curvature, until the objective falls
LEAP_ROUNDS, LONGEST_LEAP = 6, 100  # rounds to each extrapolation, and the most strides that it takes
CALL_COST = 4e6  # of a Newton step's calls from Python
COLUMN_COST, MEMBER_COST = 20.0, 100  # of visiting a column, or a set's member, beside its entries
FEWEST_SWEEPS, MOST_SWEEPS, MOST_SET_ROUNDS = 3, 1000, 600
CONVEX_TRIAL, NONCONVEX_TRIAL = 8, 2  # sweeps may give up after 1 / this of their allowance
FACTOR_PREFERENCE = 4  # a factor may cost this many times what conjugate gradients would
CHOLESKY_SPEED, GRAM_SPEED = 40, 12  # side^3, and side times entries, for each unit of work
LARGEST_FACTOR = 6000  # rows or columns, whichever are fewer
LARGEST_ORTHANT, SMALL_ORTHANT = 2000, 150  # variables in a step within an orthant: at most, and readily
CG_ITERATIONS, CG_TOLERANCE = 200, 1e-3
FIRST_GRADIENT_STEPS, MOST_SET_GRADIENT_STEPS = 20.0, 500  # for a Newton step on sets that share no column
SET_FORCING, GRADIENT_MEMBER_COST = 3e-2, 25  # the share of the gradient that they leave, and a step's cost for each
FORGIVENESS = 0.95  # on the steps expected, each time that a factor is used instead
PYTHON_STEP_COST = 5e4  # of one such step's calls
REMEMBERED_ENTRIES = 1e7  # of least squares' Gram matrices
# Rounds over sets may cost this many Newton steps, and are tried if that buys this many rounds.
SET_STEPS, FEW_ROUNDS = 4, 20
ORTHOGONAL_STEPS, ORTHOGONAL_ROUNDS = 10, 150  # the same where each round is exact
LEEWAY_ALONE, LEEWAY_SHARE = 0.3, 0.02  # a set that misses by more is stepped: in a lone round, or times the error
ENTERING_SHARE = 0.05  # of the worst violation, for an idle set to be started
PROJECTION_ROUNDS = 20  # what projecting the dual point may cost
PROJECTED_ACCURACY = 1.5e-3  # the most that sweeps may then leave
CHEAP_ROUNDS, CHEAP_ACCURACY = 8, 3e-4  # where so many rounds cost less than a call, go at least this far
MOVES_PER_GAP = 1e-2  # sweeps stop at squared moves of this times the objective, times the squared relative gap

# Several alphas in one call, for sets that share no column
SHORTEST_STRETCH, STRETCH, NARROW_STRETCH = 3, 16, 6  # alphas: at least, at most, and on fewer columns
STRETCH_PASSES = 300  # over the working set, which one alpha seldom exceeds
FINEST_STRETCH = 1e-8  # a smaller relative gap is left to the solver that measures it exactly
STRETCH_LEEWAY = 2.5  # on the goal, since the certificate's dual point is the one that was measured
NEAR_STRETCH = 0.93  # as NEAR_CONVEX
FIRST_LOOSENESS, LOOSEST_SWEEPS = 1.0, 10.0  # the error that sweeps leave, over the root of the relative gap
AIMED_SHARE, PROJECTED_SHARE = 0.25, 0.25  # of the gap allowed: for the sweeps' error, and for the projection's
MOST_PROJECTIONS, MOST_PROJECTION_STEPS = 3, 80
MERGED_SHARE = 0.6  # of the entries, below which a set's columns are first combined into one

# Sorted norms
SWEEPS_PER_SPLIT, SPLITS = 2, 2  # sweeps after each proximal gradient step, and such steps before Newton's
MOST_PATTERN_STEPS = 30  # on one surrogate
ERROR_REDUCTION = 1e-2  # that is asked of a surrogate which is not the loss itself
MOST_GAP_ROWS = 400  # up to which SLOPE may be solved by active sets
FEW_GAPS, MOST_GAPS = 220, 800  # the most clusters for that: at the solution, and at the start
SPARE_GAPS, MOST_GAP_ROUNDS = 40, 200  # in one call of that method
GAP_GAIN = 0.25  # of the error allowed, for a gap to be opened
# Of the squared gradient, at which conjugate gradients stop: on a surrogate, where steps are cheap, and on the loss.
SURROGATE_REDUCTION, PATTERN_REDUCTION = 1e-2, 1e-8
PATTERN_OVERSHOOT = 0.05  # or sooner, if clusters would meet within this share of the step

# Proximal gradient
CHECK_EVERY = 10  # steps
STEP_GROWTH = 1.1
JUMP_ADVANTAGE = 100  # of one coordinate's own step over the common one
