"""Penalties and their bounds, bound to the solvers' columns: a kind of term for each thing that one can offer."""

from soslasso.penalties.base import Penalty
from soslasso.solvers.terms.base import Term
from soslasso.solvers.terms.convex import ConvexTerm
from soslasso.solvers.terms.elastic import ElasticTerm
from soslasso.solvers.terms.norm import NormTerm
from soslasso.solvers.terms.ranks import RankTerm
from soslasso.solvers.terms.separable import SeparableTerm
from soslasso.solvers.terms.sets import SetTerm

_KINDS: tuple[type[Term], ...] = (ElasticTerm, ConvexTerm, SeparableTerm, SetTerm, RankTerm, NormTerm)


def term_kind(penalty: Penalty) -> type[Term]:
    """The first kind whose needs the penalty meets."""
    for kind in _KINDS:
        if kind.needs in penalty.offers and (penalty.convex or not kind.needs_convexity):
            return kind
    raise ValueError(
        f"No solver can fit {type(penalty).__name__}. A penalty must be a Separable, or a convex Norm or SetPenalty."
    )
