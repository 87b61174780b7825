import numpy as np
import pytest
from scipy import special

from soslasso.losses import get_loss


def test_rows_match_their_formulas():
    rng = np.random.default_rng(0)
    margin, counts = 3 * rng.normal(size=(30, 4)), rng.poisson(2, (30, 1))
    np.testing.assert_allclose(get_loss("squared").pointwise(counts[:, 0], margin), (counts - margin) ** 2 / 2)
    np.testing.assert_allclose(
        get_loss("poisson").pointwise(counts[:, 0], margin), special.kl_div(counts, np.exp(margin))
    )
    margins, labels = rng.normal(size=(30, 4, 3)), rng.integers(3, size=30)
    expected = -special.log_softmax(margins, axis=2)[np.arange(30), :, labels]
    np.testing.assert_allclose(get_loss("multinomial").pointwise(labels, margins), expected)
    responses = rng.normal(size=(30, 3))
    expected = ((responses[:, None] - margins) ** 2).sum(axis=2) / 2
    np.testing.assert_allclose(get_loss("squared").pointwise(responses, margins), expected)


@pytest.mark.parametrize("label", [0, 1])
def test_the_logistic_loss_keeps_every_digit_at_any_margin(label):
    margin = np.concatenate([np.linspace(-690, 690, 5001), np.geomspace(1e-20, 5, 500), [1e300 * (-1) ** label]])
    found = get_loss("logistic").pointwise([label], margin[None])[0]
    np.testing.assert_allclose(found, np.logaddexp(0, margin * (-1) ** label), rtol=2e-15)


def test_a_sure_multinomial_row_keeps_its_digits():
    found = get_loss("multinomial").pointwise([0], np.array([[[1030.0, 1000, 1000]]]))
    assert found[0, 0] == pytest.approx(2 * np.exp(-30), rel=1e-12, abs=0)
