import numpy as np
import pytest

from coldloop import Site


@pytest.mark.parametrize("width", [1, 2, 3, 8])
def test_a_large_even_hall_is_summed_up_to_the_same_bits_as_any_other(width):
    even = Site.uniform(400, width)
    uneven = Site((*even.cdus, "odd"), (*even.branches, tuple("abcdefghi")))
    values = np.random.default_rng(width).normal(size=(2, uneven.n_branches))
    values[values > 1.5] = np.nan
    for method, given in [
        (Site.sum_by_cdu, values),
        (Site.max_by_cdu, values),
        (Site.sum_by_cdu, values > 0),
        (Site.any_by_cdu, values > 1),
    ]:
        np.testing.assert_array_equal(method(even, given[:, :-9]), method(uneven, given)[:, :-1])
