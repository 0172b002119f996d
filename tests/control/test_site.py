import numpy as np
import pytest

from coldloop import Site
from coldloop.points import Scope

SITE = Site(("a", "b"), (("x",), ("x", "y")))


@pytest.mark.parametrize(
    ("count", "said"), [(1, "CDU 1"), (3, "CDUs 1, 2 and 3"), (9, "CDUs 1, 2, 3 and 6 more")]
)
def test_many_cdus_are_named_briefly(count, said):
    assert Site.uniform(9).name_cdus(np.arange(count)) == said


def test_branches_are_flat_cdu_after_cdu():
    assert SITE.branch_names == (("a", "x"), ("b", "x"), ("b", "y"))
    assert SITE.mean_by_cdu(np.array([1.0, 2.0, 4.0])).tolist() == [1.0, 3.0]


def test_a_point_has_a_value_for_each_of_its_places():
    grouped = Site(SITE.cdus, SITE.branches, units=(("a1", "a2"), ("b",)))
    assert [grouped.size(scope) for scope in Scope] == [3, 2, 3, 1]
    assert grouped.cdu_of(Scope.UNIT).tolist() == [0, 0, 1]
    assert SITE.cdu_of(Scope.UNIT).tolist() == SITE.cdu_of(Scope.CDU).tolist() == [0, 1]


@pytest.mark.parametrize("width", [1, 3])
def test_a_large_hall_is_summed_as_a_small_one_is(width):
    site = Site.uniform(200, width)
    values = np.random.default_rng(0).normal(size=(2, site.n_branches))
    rows = values.reshape(2, 200, width)
    assert site.sum_by_cdu(values) == pytest.approx(rows.sum(-1))
    assert (site.max_by_cdu(values) == rows.max(-1)).all()
    assert (site.any_by_cdu(values > 1) == (rows > 1).any(-1)).all()
