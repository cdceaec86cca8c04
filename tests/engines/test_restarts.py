import pytest

from federated.engines.restarts import Restarts
from federated.errors import SiteError


def lose(restarts, points, name="a"):
    for point in points:
        for _ in range(point):
            restarts.note_exchange()
        restarts.note_lost([name])


def test_losses_at_one_point_are_counted_for_each_site():
    restarts = Restarts("Mend it.", at_one_point=3)
    lose(restarts, [5, 1, 5, 2, 3, 4])
    lose(restarts, [5, 5], "b")
    with pytest.raises(SiteError, match=r"^At site 'a': It was lost 3 times at the same point. Mend it.$"):
        lose(restarts, [5])


def test_old_losses_count_only_towards_the_limit_in_all():
    restarts = Restarts("", at_one_point=2, among_last=3, in_all=7)
    lose(restarts, [1, 2, 3, 1, 2, 3])
    with pytest.raises(SiteError, match=r"lost 7 times\."):
        lose(restarts, [1])
