import numpy as np
import pytest

from coldloop import Site

SITE = Site(("a", "b"), (("x",), ("x", "y")))


@pytest.mark.parametrize(
    ("count", "said"), [(1, "CDU 1"), (3, "CDUs 1, 2 and 3"), (9, "CDUs 1, 2, 3 and 6 more")]
)
def test_many_cdus_are_named_briefly(count, said):
    assert Site.uniform(9).name_cdus(np.arange(count)) == said


def test_branches_are_flat_cdu_after_cdu():
    assert SITE.branch_names == (("a", "x"), ("b", "x"), ("b", "y"))
    assert SITE.mean_by_cdu(np.array([1.0, 2.0, 4.0])).tolist() == [1.0, 3.0]
