"""Sums over the rows at risk at each event time, with no subtraction, so that no spread of hazards loses digits.

A row is at risk at a run of event times. A *chain* is a running sum along such times, whose *nodes* each add to
one time's total. Rows at risk from the first time share one chain. Any other run is cut where its ends' binary
digits first differ, into two pieces that end chains shared with other rows. A row's own event has a chain of one
node, which feeds a second total, as Efron's rule needs. Each node is scaled by its largest term.
"""

from typing import NamedTuple

import numpy as np

from soslasso.losses.survival import time_keys
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, spliced_kernel, unsigned
from soslasso.runtime.elementary import exp_of_negative

_HEADER = 3
# The factors never take more than twice the layout's room.
WORKSPACE_DEPTH = 3


class RiskSets(NamedTuple):
    """Views of one workspace. The first five are the layout, in whole numbers, and the rest follow the margins.

    Link l adds row `row[l]` to node `node[l]`. The first links are the events, and time k's end at `ends[k]`.
    A node adds to total `slot`, which is 2 k for time k's other rows and 2 k + 1 for its events.
    """

    row: Floats
    node: Floats
    slot: Floats
    continues: Floats  # 1 where a node takes on the sum of the one before
    ends: Floats
    share: Floats  # each link's term, on its node's scale
    carry: Floats  # from the scale of the node before to this one's
    feed: Floats  # from a node's scale to its time's
    moments: Floats  # three for each time, which make up its part of the Hessian
    scale: Floats  # the largest margin at risk at each time
    hazard: Floats  # the baseline's rise there, times e^scale


def event_rows(layout: Floats) -> tuple[Ints, Ints]:
    """The rows with an event, in order of stratum and time, and where each time's end among them."""
    n_links, n_nodes, n_times = layout[:_HEADER].astype(np.int64)
    ends = layout[_HEADER + 2 * (n_links + n_nodes) :][:n_times].astype(np.int64)
    return layout[_HEADER:][: ends.max(initial=0)].astype(np.int64), ends


def lay_out(y: np.ndarray) -> Floats:
    """The layout of these rows' risk sets, in one array."""
    stop, start, beginning = time_keys(y)
    ended = y["event"].nonzero()[0]
    ended = ended[np.argsort(stop[ended], kind="stable")]
    times, own_time, n_tied = np.unique(stop[ended], return_inverse=True, return_counts=True)
    n_times = len(times)

    first, last = times.searchsorted(start, "right"), times.searchsorted(stop - y["event"], "right") - 1
    rows = (first <= last).nonzero()[0]
    first, last = first[rows], last[rows]
    low_digits = np.maximum(np.frexp(first ^ last)[1] - 1, 0)
    cut = np.where(first == times.searchsorted(beginning[rows]), first, last >> low_digits << low_digits)
    late = (first < cut).nonzero()[0]

    # Chains are numbered by their last time: those of events, those that go back in time, those that go forward.
    chain = np.concatenate([own_time, n_times + cut, 2 * n_times + cut[late] - 1])
    reach = np.concatenate([np.ones(len(ended), np.int64), last - cut + 1, (cut - first)[late]])
    lengths = np.zeros(3 * n_times, np.int64)
    np.maximum.at(lengths, chain, reach)
    chain_ends = lengths.cumsum()
    chain_of = np.arange(3 * n_times).repeat(lengths)
    still_to_go = chain_ends[chain_of] - 1 - np.arange(len(chain_of))
    kind, last_time = np.divmod(chain_of, max(n_times, 1))
    slot = 2 * np.where(kind == 2, last_time - still_to_go, last_time + still_to_go) + (kind == 0)
    continues = still_to_go < lengths[chain_of] - 1

    linked = np.concatenate([ended, rows, rows[late]])
    header = [len(linked), len(slot), n_times]
    return np.concatenate([header, linked, chain_ends[chain] - reach, slot, continues, n_tied.cumsum()], dtype=float)


@inline_kernel
def _at(numbers: Floats, place: int) -> int:
    return unsigned(np.int64(numbers[place]))


@inline_kernel
def layout_size(layout: Floats) -> int:
    return _HEADER + np.int64(2 * layout[0] + 2 * layout[1] + layout[2])


@spliced_kernel
def risk_sets(space: Floats) -> RiskSets:
    links, nodes, times = np.int64(space[0]), np.int64(space[1]), np.int64(space[2])
    of_links, of_nodes, factors = space[_HEADER:], space[_HEADER + 2 * links :], space[layout_size(space) :]
    of_times = factors[links + 2 * nodes :]
    return RiskSets(
        of_links[:links], of_links[links : 2 * links],
        of_nodes[:nodes], of_nodes[nodes : 2 * nodes], of_nodes[2 * nodes : 2 * nodes + times],
        factors[:links], factors[links : links + nodes], factors[links + nodes : links + 2 * nodes],
        of_times[: 3 * times], of_times[3 * times : 4 * times], of_times[4 * times : 5 * times],
    )  # fmt: skip


@inner_kernel
def _set_scales(sets: RiskSets, weight: Floats, margin: Floats, top: Floats) -> None:
    """Fill in the factors, with each node's largest margin in `top`."""
    row, node, slot, continues, _, share, carry, feed, _, scale, _ = sets
    for j in range(len(top)):
        top[j] = -np.inf
    for k in range(len(scale)):
        scale[k] = -np.inf
    for link in range(len(row)):
        top[_at(node, link)] = max(top[_at(node, link)], margin[_at(row, link)])
    before = 0.0
    for j in range(len(top)):
        if continues[j]:
            top[j] = max(top[j], before)
        carry[j] = min(before - top[j], 0.0)
        before = top[j]
        time = _at(slot, j) >> unsigned(1)
        scale[time] = max(scale[time], top[j])

    for link in range(len(row)):
        share[link] = margin[_at(row, link)] - top[_at(node, link)]
    for j in range(len(top)):
        feed[j] = top[j] - scale[_at(slot, j) >> unsigned(1)]
    for exponents in (share, carry, feed):
        for at in range(len(exponents)):
            exponents[at] = exp_of_negative(exponents[at])
    for link in range(len(row)):
        share[link] *= weight[_at(row, link)]
    for j in range(len(top)):
        carry[j] *= continues[j]


@inner_kernel
def _sum_at_risk(sets: RiskSets, values: Floats, nodes: Floats, totals: Floats) -> None:
    """Each slot's sum of its rows' terms, times their `values`. `nodes` is scratch."""
    row, node, slot, _, _, share, carry, feed, _, _, _ = sets
    for j in range(len(nodes)):
        nodes[j] = 0.0
    for at in range(len(totals)):
        totals[at] = 0.0
    for link in range(len(row)):
        nodes[_at(node, link)] += share[link] * values[_at(row, link)]
    running = 0.0
    for j in range(len(nodes)):
        running = running * carry[j] + nodes[j]
        totals[_at(slot, j)] += running * feed[j]


@inner_kernel
def _hand_back(sets: RiskSets, amounts: Floats, nodes: Floats, out: Floats) -> None:
    """The transpose: add to each row its terms, times their slots' `amounts`."""
    row, node, slot, _, _, share, carry, feed, _, _, _ = sets
    running = 0.0
    for j in range(len(nodes) - 1, -1, -1):
        nodes[j] = running + amounts[_at(slot, j)] * feed[j]
        running = nodes[j] * carry[j]
    for link in range(len(row)):
        out[_at(row, link)] += share[link] * nodes[_at(node, link)]


@kernel
def partial_likelihood(
    layout: Floats, weight: Floats, margin: Floats, efron: bool,
    losses: Floats, residual: Floats, expected: Floats, space: Floats,
) -> None:  # fmt: skip
    """Each row's part of the loss, and its weighted observed less expected, and expected, events."""
    for at in range(layout_size(layout)):
        space[at] = layout[at]
    sets = risk_sets(space)
    nodes, totals, scale = np.empty(len(sets.slot)), np.empty(2 * len(sets.ends)), sets.scale
    _set_scales(sets, weight, margin, nodes)
    for i in range(len(margin)):
        losses[i] = residual[i] = 0.0
        expected[i] = 1.0
    _sum_at_risk(sets, expected, nodes, totals)

    first = 0
    for k in range(len(sets.ends)):
        stop = np.int64(sets.ends[k])
        others, own, events = totals[2 * k], totals[2 * k + 1], 0.0
        for link in range(first, stop):
            events += weight[_at(sets.row, link)]
        # Efron's rule takes tied events out of the risk set a share at a time.
        n_terms = stop - first if efron else 1
        log_risk = hazard = own_hazard = square = mixed_square = own_square = 0.0
        for term in range(n_terms):
            left = 1 - term / n_terms
            risk = others + left * own
            log_risk += np.log(risk / (left * events))
            rise = events / (n_terms * risk)
            hazard += rise
            own_hazard += left * rise
            square += rise / risk
            mixed_square += left * rise / risk
            own_square += left * left * rise / risk
        for link in range(first, stop):
            i = _at(sets.row, link)
            losses[i] = log_risk / n_terms + (scale[k] - margin[i])
            residual[i] = weight[i]
        totals[2 * k] = sets.hazard[k] = hazard
        totals[2 * k + 1] = own_hazard
        sets.moments[3 * k], sets.moments[3 * k + 1], sets.moments[3 * k + 2] = square, mixed_square, own_square
        first = stop

    for i in range(len(margin)):
        expected[i] = 0.0
    _hand_back(sets, totals, nodes, expected)
    for i in range(len(margin)):
        residual[i] -= expected[i]


@kernel
def add_coupling(space: Floats, change: Floats, out: Floats) -> None:
    """out += the part of the Hessian that ties each risk set's rows together, times `change`."""
    sets = risk_sets(space)
    nodes, totals, moments = np.empty(len(sets.slot)), np.empty(2 * len(sets.ends)), sets.moments
    _sum_at_risk(sets, change, nodes, totals)
    for k in range(len(sets.ends)):
        others, own = totals[2 * k], totals[2 * k + 1]
        totals[2 * k] = moments[3 * k] * others + moments[3 * k + 1] * own
        totals[2 * k + 1] = moments[3 * k + 1] * others + moments[3 * k + 2] * own
    _hand_back(sets, totals, nodes, out)


@kernel
def log_hazards(space: Floats) -> Floats:
    """The logarithm of the baseline's rise at each time, once `partial_likelihood` has filled the workspace."""
    sets = risk_sets(space)
    return np.log(sets.hazard) - sets.scale
