"""Sums over the rows at risk at each event time, with no subtraction, so that no spread of hazards loses digits.

A row is at risk at a run of event times. A *chain* is a running sum along such times, whose *nodes* each add to
one time's total. Rows at risk from the first time share one chain. Any other run is cut where its ends' binary
digits first differ, into two pieces that end chains shared with other rows. Under Efron's rule, tied events also
join a chain of one node, which feeds a second total. Where the margins spread widely, each node is scaled by
its largest term.
"""

from typing import Any, NamedTuple

import numpy as np

from soslasso.losses.survival import time_keys
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, spliced_kernel, unsigned
from soslasso.runtime.elementary import exp_of_negative, log_of

_HEADER = 5
_TIED, _FORWARD, _BACKWARD, _IDLE = range(4)  # kinds of chain, by where their nodes lie from their last time
_NARROW = 12.0  # margins within this of their mean share it as their scale, which costs a digit of the loss at most
WORKSPACE_DEPTH = 4  # the factors never take more than three times the layout's room


class RiskSets(NamedTuple):
    """Views of one workspace. The first six are the layout, in whole numbers, and the rest follow the margins.

    Link l adds a row to `node[l]`. There is one for each row, in order, and then one for each of `more_rows`.
    A node adds to the total `slot`, which is 2 k for the rows at risk at time k, and 2 k + 1 for its tied events.
    """

    node: Floats
    more_rows: Floats
    slot: Floats
    continues: Floats  # 1 where a node takes on the sum of the one before
    events: Floats  # their rows, in order of stratum and time
    ends: Floats  # of each time's, among those
    share: Floats  # each link's term, on its node's scale
    carry: Floats  # from the scale of the node before to this one's
    feed: Floats  # from a node's scale to its time's
    scale: Floats  # of each time: the largest margin at risk, or the one scale
    hazard: Floats  # the baseline's rise there, times e^scale
    moments: Floats  # three for each time, which make up its part of the Hessian


def lay_out(y: np.ndarray, efron: bool) -> Floats:
    """The layout of these rows' risk sets, in one array."""
    stop, start, beginning = time_keys(y)
    events = y["event"].nonzero()[0]
    events = events[np.argsort(stop[events], kind="stable")]
    times, own_time, n_tied = np.unique(stop[events], return_inverse=True, return_counts=True)
    tied = (efron & (n_tied[own_time] > 1)).nonzero()[0]
    width = len(times) + 1  # rows that are never at risk go to a spare time

    first, last = times.searchsorted(start, "right"), times.searchsorted(stop, "right") - 1
    idle = first > last
    low_digits = np.maximum(np.frexp(first ^ last)[1] - 1, 0)
    cut = np.where(first == times.searchsorted(beginning), first, last >> low_digits << low_digits)
    late = (~idle & (first < cut)).nonzero()[0]

    # A chain is numbered by its kind and its last time. A link reaches that many nodes back from its end.
    main_chain = np.where(idle, _IDLE * width + len(times), _FORWARD * width + cut)
    chain = np.concatenate([main_chain, _BACKWARD * width + cut[late] - 1, _TIED * width + own_time[tied]])
    reach = np.concatenate([np.where(idle, 1, last - cut + 1), (cut - first)[late], np.ones(len(tied), np.int64)])
    lengths = np.zeros(4 * width, np.int64)
    np.maximum.at(lengths, chain, reach)
    chain_ends, chain_of = lengths.cumsum(), np.arange(len(lengths)).repeat(lengths)
    still_to_go = chain_ends[chain_of] - 1 - np.arange(len(chain_of))
    kind, last_time = np.divmod(chain_of, width)
    slot = 2 * (last_time + np.where(kind == _BACKWARD, -still_to_go, still_to_go)) + (kind == _TIED)
    continues = still_to_go < lengths[chain_of] - 1

    header = [len(chain), len(chain) - len(y), len(slot), len(events), len(times)]
    links = chain_ends[chain] - reach, late, events[tied]
    return np.concatenate([header, *links, slot, continues, events, n_tied.cumsum()], dtype=float)


def event_rows(layout: Floats) -> tuple[Ints, Ints]:
    """The rows with an event, in order of stratum and time, and where each time's end among them."""
    links, more, nodes, n_events, n_times = layout[:_HEADER].astype(np.int64)
    both = layout[_HEADER + links + more + 2 * nodes :][: n_events + n_times].astype(np.int64)
    return both[:n_events], both[n_events:]


@inline_kernel
def _at(numbers: Floats, place: int) -> int:
    return unsigned(np.int64(numbers[unsigned(place)]))


@inline_kernel
def _layout_size(layout: Floats) -> Any:
    return _HEADER + np.int64(layout[0] + layout[1] + 2 * layout[2] + layout[3] + layout[4])


@spliced_kernel
def _risk_sets(space: Floats) -> RiskSets:
    links, more, nodes = np.int64(space[0]), np.int64(space[1]), np.int64(space[2])
    n_events, n_times = np.int64(space[3]), np.int64(space[4])
    of_links, of_nodes, factors = space[_HEADER:], space[_HEADER + links + more :], space[_layout_size(space) :]
    of_events, of_times = of_nodes[2 * nodes :], factors[links + 2 * nodes :]
    return RiskSets(
        of_links[:links], of_links[links : links + more], of_nodes[:nodes], of_nodes[nodes : 2 * nodes],
        of_events[:n_events], of_events[n_events : n_events + n_times],
        factors[:links], factors[links : links + nodes], factors[links + nodes : links + 2 * nodes],
        of_times[: n_times + 1], of_times[n_times + 1 : 2 * n_times + 1], of_times[2 * n_times + 1 : 5 * n_times + 1],
    )  # fmt: skip


@inner_kernel
def _set_one_scale(sets: RiskSets, weight: Floats, margin: Floats) -> bool:
    """Fill in the factors, if the margins are close enough to share a scale."""
    _, more_rows, _, continues, _, _, share, carry, feed, scale, _, _ = sets
    n, mean, outside = len(margin), 0.0, 0
    for i in range(n):
        mean += margin[i]
    mean /= n
    for i in range(n):
        outside += not abs(margin[i] - mean) < _NARROW
    if outside:
        return False
    for i in range(n):
        share[i] = weight[i] * exp_of_negative(margin[i] - mean)
    for at in range(len(more_rows)):
        share[n + at] = share[_at(more_rows, at)]
    for j in range(len(carry)):
        carry[j], feed[j] = continues[j], 1.0
    for k in range(len(scale)):
        scale[k] = mean
    return True


@inner_kernel
def _set_scales(sets: RiskSets, weight: Floats, margin: Floats, top: Floats) -> None:
    """Fill in the factors, with each node's largest margin in `top`."""
    node, more_rows, slot, continues, _, _, share, carry, feed, scale, _, _ = sets
    n = len(margin)
    for i in range(n):
        share[i] = margin[i]
    for at in range(len(more_rows)):
        share[n + at] = margin[_at(more_rows, at)]
    for j in range(len(top)):
        top[j] = -np.inf
    for k in range(len(scale)):
        scale[k] = -np.inf
    for link in range(len(node)):
        top[_at(node, link)] = max(top[_at(node, link)], share[link])
    before = 0.0
    for j in range(len(top)):
        if continues[j]:
            top[j] = max(top[j], before)
        carry[j] = min(before - top[j], 0.0)
        before = top[j]
        time = _at(slot, j) >> unsigned(1)
        scale[time] = max(scale[time], top[j])

    for link in range(len(node)):
        share[link] -= top[_at(node, link)]
    for j in range(len(top)):
        feed[j] = top[j] - scale[_at(slot, j) >> unsigned(1)]
    for exponents in (share, carry, feed):
        for at in range(len(exponents)):
            exponents[at] = exp_of_negative(exponents[at])
    for i in range(n):
        share[i] *= weight[i]
    for at in range(len(more_rows)):
        share[n + at] *= weight[_at(more_rows, at)]
    for j in range(len(top)):
        carry[j] *= continues[j]


@inner_kernel
def _sum_at_risk(sets: RiskSets, values: Floats, nodes: Floats, totals: Floats) -> None:
    """Each slot's sum of its rows' terms, times their `values`. `nodes` is scratch."""
    node, more_rows, slot, _, _, _, share, carry, feed, _, _, _ = sets
    for j in range(len(nodes)):
        nodes[j] = 0.0
    for at in range(len(totals)):
        totals[at] = 0.0
    for i in range(len(values)):
        nodes[_at(node, i)] += share[i] * values[i]
    for at in range(len(more_rows)):
        link = unsigned(len(values) + at)
        nodes[_at(node, link)] += share[link] * values[_at(more_rows, at)]
    running = 0.0
    for j in range(len(nodes)):
        running = running * carry[j] + nodes[j]
        totals[_at(slot, j)] += running * feed[j]


@inner_kernel
def _hand_back(sets: RiskSets, amounts: Floats, nodes: Floats, out: Floats) -> None:
    """The transpose: add to each row its terms, times their slots' `amounts`."""
    node, more_rows, slot, _, _, _, share, carry, feed, _, _, _ = sets
    amounts[-2] = running = passed = 0.0  # the spare time's
    for back in range(len(nodes)):
        j = unsigned(len(nodes) - 1 - back)
        running = nodes[j] = running * passed + amounts[_at(slot, j)] * feed[j]
        passed = carry[j]
    for i in range(len(out)):
        out[i] += share[i] * nodes[_at(node, i)]
    for at in range(len(more_rows)):
        link = unsigned(len(out) + at)
        out[_at(more_rows, at)] += share[link] * nodes[_at(node, link)]


@kernel
def partial_likelihood(
    layout: Floats, weight: Floats, margin: Floats, efron: bool,
    losses: Floats, residual: Floats, expected: Floats, space: Floats,
) -> None:  # fmt: skip
    """Each row's part of the loss, its weighted observed less expected events, and its weighted expected events."""
    for at in range(unsigned(_layout_size(layout))):
        space[at] = layout[at]
    sets = _risk_sets(space)
    nodes, totals = np.empty(len(sets.slot)), np.empty(2 * len(sets.scale))
    if not _set_one_scale(sets, weight, margin):
        _set_scales(sets, weight, margin, nodes)
    for i in range(len(margin)):
        losses[i] = residual[i] = 0.0
        expected[i] = 1.0
    _sum_at_risk(sets, expected, nodes, totals)

    first, moments, shortfalls = np.int64(0), sets.moments, np.empty(len(sets.ends))
    risks = np.empty(len(sets.ends))  # whose logarithms, taken together, complete each time's loss
    for k in range(len(sets.ends)):
        stop, observed, shortfall = np.int64(sets.ends[k]), 0.0, 0.0
        for at in range(first, stop):
            i = _at(sets.events, at)
            observed += weight[i]
            shortfall += weight[i] * (sets.scale[k] - margin[i])
        # Efron's rule takes tied events out of the risk set a share at a time.
        n_terms = stop - first if efron else 1
        part = 1 / n_terms if n_terms > 1 else 1.0
        inverse, per_event = 1 / totals[2 * k], 1 / observed
        risks[k], hazard = totals[2 * k] * per_event, observed * part * inverse
        square, product = hazard * inverse, 1.0
        log_risk = relief = mixed_square = tied_square = 0.0
        for term in range(1, n_terms):
            gone = term * part
            inverse = 1 / (totals[2 * k] - gone * totals[2 * k + 1])
            rise = observed * part * inverse
            product *= inverse * (1 - gone) * totals[2 * k]  # each factor is from 1 / n_terms to 1
            if product < 1e-200 or term == n_terms - 1:
                log_risk, product = log_risk - part * np.log(product), 1.0
            hazard += rise
            relief -= gone * rise
            square += rise * inverse
            mixed_square -= gone * rise * inverse
            tied_square += gone * gone * rise * inverse
        shortfalls[k] = log_risk + shortfall * per_event
        totals[2 * k] = sets.hazard[k] = hazard
        totals[2 * k + 1] = relief
        moments[3 * k], moments[3 * k + 1], moments[3 * k + 2] = square, mixed_square, tied_square
        first = stop
    for k in range(len(risks)):
        risks[k] = max(log_of(risks[k]) + shortfalls[k], 0.0)
    time = 0
    for at in range(len(sets.events)):
        i = _at(sets.events, at)
        losses[i], residual[i] = risks[unsigned(time)], weight[i]
        time += at + 1 == sets.ends[unsigned(time)]

    for i in range(len(margin)):
        expected[i] = 0.0
    _hand_back(sets, totals, nodes, expected)
    for i in range(len(margin)):
        residual[i] -= expected[i]


@kernel
def add_coupling(space: Floats, change: Floats, out: Floats) -> None:
    """out += the part of the Hessian that ties each risk set's rows together, times `change`."""
    sets = _risk_sets(space)
    nodes, totals, moments = np.empty(len(sets.slot)), np.empty(2 * len(sets.scale)), sets.moments
    _sum_at_risk(sets, change, nodes, totals)
    for k in range(len(sets.ends)):
        at_risk, tied = totals[2 * k], totals[2 * k + 1]
        totals[2 * k] = moments[3 * k] * at_risk + moments[3 * k + 1] * tied
        totals[2 * k + 1] = moments[3 * k + 1] * at_risk + moments[3 * k + 2] * tied
    _hand_back(sets, totals, nodes, out)


@kernel
def log_hazards(space: Floats) -> Floats:
    """The logarithm of the baseline's rise at each time, once `partial_likelihood` has filled the workspace."""
    sets = _risk_sets(space)
    return np.log(sets.hazard) - sets.scale[:-1]
