import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

from soslasso import plots
from soslasso.penalties import L1, MCP, SCAD, Lq

AWKWARD_NAMES = [r"$\nosuchcommand$", "_hidden", "US$ to A$", r"back\$slash$"]


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn_text(ax):
    """Render the figure, in which bad mathematics would raise, and return it with its text kept as text."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


def test_path_draws_the_coefficients_in_order_of_alpha(ax):
    coef = np.array([[0, 1.0, 0], [0, 0, 0], [-3.0, 2, 0]])
    plots.plot_path([0.5, 1, 0.1], sparse.csr_array(coef), ["a", "b", "c"], ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[1, 0], [0.5, 0], [0.1, -3]])


def test_path_names_the_largest_at_the_chosen_alpha(ax):
    plots.plot_path([1, 0.1], [[0, 1.0], [9.0, 2]], ["late", "early"], ax, chosen=1, n_labels=1)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["early"]
    assert len(ax.collections[0].get_segments()) == 1


@pytest.mark.parametrize("alphas", [[1, 0.1], [1, 0], [0, 0]])
def test_empty_path_and_alpha_zero_are_drawn(ax, alphas):
    plots.plot_path(alphas, np.zeros((2, 3)), ax=ax)
    assert "coefficient" in drawn_text(ax)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax, names: plots.plot_path([1, 0.1], np.ones((2, 4)), names, ax),
        lambda ax, names: plots.plot_cv([1, 0.1], np.ones((4, 2)), np.ones((4, 2)), ax, labels=names),
        lambda ax, names: plots.plot_intervals(np.ones(4), np.zeros(4), np.full(4, 2), names, ax),
    ],
)
def test_names_stay_literal(ax, draw):
    svg = drawn_text(draw(ax, AWKWARD_NAMES))
    assert [name for name in AWKWARD_NAMES if f">{name}<" not in svg] == []


def test_cv_bars_span_one_error_each_way(ax):
    plots.plot_cv([1, 0.1], [3, 2], [0.5, 0.25], ax)
    np.testing.assert_array_equal(ax.collections[0].get_segments()[1], [[0.1, 1.75], [0.1, 2.25]])


def test_intervals_keep_the_clearest_features_and_say_so(ax):
    estimate, half_width = np.array([5, 1, 0.1, -2]), np.array([50, 0.1, 1, 1])
    plots.plot_intervals(estimate, estimate - half_width, estimate + half_width, ax=ax, max_features=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1", "x3"]
    assert "2 of 4" in ax.get_xlabel()


def test_penalties_stand_beside_their_operators():
    left, right = plots.plot_penalties([L1(), SCAD(), MCP(), Lq()], 2.0, Figure().subplots(1, 2))
    w, value = left.lines[0].get_data()
    np.testing.assert_allclose(value, 2 * abs(w))
    np.testing.assert_allclose(right.lines[0].get_ydata(), np.sign(w) * np.maximum(abs(w) - 2, 0))
    assert len(left.get_legend().get_texts()) == 4
