"""Masked sums against sums of fractions, which are exact."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from federated.errors import InputError, SiteError
from federated.protocol.fixed_point import SMALL
from federated.site.privacy.policy import Policy
from tests.masking import Adders

LARGE = SMALL + 1
exactly = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def total_of(terms, **options):
    """`terms` is sites × entries."""
    (total,) = Adders(len(terms), **options).total([[term] for term in terms])
    assert (total.dtype, total.shape) == (terms.dtype, terms.shape[1:])
    return total


@pytest.mark.parametrize("n_sites", [3, 7, 50])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_arrays_give_the_exact_sum_whatever_the_scales(dtype, n_sites):
    rng = np.random.default_rng(n_sites)
    terms = (rng.normal(size=(n_sites, 60)) * 10 ** rng.uniform(-30, 30, (n_sites, 60))).astype(dtype)
    terms[0, :20], terms[1, :20] = 1e30, -1e30  # these cancel, and what is left is far below their last digit
    terms[2:, :20] *= np.abs(terms[2:, :20]) < 1
    expected = exactly(terms).sum(axis=0).astype(np.float64).astype(dtype)
    np.testing.assert_array_equal(total_of(terms), expected)


@pytest.mark.parametrize("seed", range(24))
def test_large_arrays_are_within_a_step_per_site(seed):
    rng = np.random.default_rng(seed)
    n_sites, dtype = 50 if seed < 2 else int(rng.integers(3, 12)), np.dtype(["f4", "f8"][seed % 2])
    scales = 10 ** (np.linspace(-30, 30, 24)[seed] + rng.uniform(-3, 3, (n_sites, 1)))
    terms = (rng.normal(size=(n_sites, LARGE)) * scales).astype(dtype)
    step = 2.0 ** (2 - 8 * dtype.itemsize) * 1.001 * np.abs(terms).max(axis=1).sum(dtype=float)
    total = total_of(terms)
    error = np.abs((exactly(total) - exactly(terms).sum(axis=0)).astype(float))
    assert (error <= n_sites * step + np.spacing(np.abs(total))).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_squares_are_never_understated_and_keep_their_zeros(dtype, size):
    rng = np.random.default_rng(0)
    least = np.log10(np.finfo(dtype).smallest_subnormal)
    terms = (10 ** rng.uniform(least, 30, (4, size)) * (rng.random((4, size)) < 0.3)).astype(dtype)
    total = total_of(terms)
    np.testing.assert_array_equal(total != 0, terms.any(axis=0))
    assert (total >= exactly(terms).sum(axis=0).astype(np.float64).astype(dtype)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("value", [0.0, 1.0, -1.0, 1 - 2**-24, 1 / 1.001, -1e-44])
def test_words_do_not_wrap_when_every_site_is_at_its_largest(value, dtype):
    terms = np.full((8, LARGE), value, dtype)
    np.testing.assert_allclose(total_of(terms), 8 * terms[0], rtol=1e-7)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("size", [5, LARGE])
def test_integers_are_exact(dtype, size):
    most = np.iinfo(dtype).max // 6
    terms = np.random.default_rng(0).integers(-most, most, (5, size), dtype=dtype)
    np.testing.assert_array_equal(total_of(terms, identities=True), terms.sum(axis=0))


@pytest.mark.parametrize("masked", [True, False])
def test_any_mix_of_arrays_comes_back_in_order(masked):
    rng = np.random.default_rng(0)
    forms = [
        ("f4", (3, 33_333)),
        ("f8", ()),
        ("i8", (2, 300)),
        ("f8", (0, 3)),
        ("i4", (777,)),
        ("f8", (20_001,)),
    ]
    sent = [[rng.integers(-99, 99, shape[::-1]).astype(dtype).T for dtype, shape in forms] for _ in range(3)]
    for total, *terms in zip(Adders(masked=masked).total(sent), *sent, strict=True):
        np.testing.assert_array_equal(total, terms[0] + terms[1] + terms[2], strict=True)


@pytest.mark.parametrize(("arrays", "exchanges"), [([], 1), ([np.ones(SMALL)], 1), ([np.ones(LARGE)] * 3, 2)])
def test_only_large_arrays_take_a_second_exchange(arrays, exchanges):
    sites = Adders()
    sites.federation.begin()
    sites.traffic.clear()
    assert len(sites.total([arrays] * 3)) == len(arrays)
    assert len(sites.traffic) == exchanges


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_a_right_guess_spares_an_exchange_and_no_guess_changes_a_total(dtype):
    rng, sites, exchanges = np.random.default_rng(0), Adders(4), set()
    sites.federation.begin()
    for scale in 1e4 * 2 ** np.cumsum(rng.choice([0, 0, 0.3, -0.3, 2, -2], 30)):
        terms = (scale * rng.normal(size=(4, LARGE + rng.integers(9))) * [[0], [1], [1], [0.1]]).astype(dtype)
        sites.traffic.clear()
        np.testing.assert_array_equal(sites.total(terms[:, None])[0], total_of(terms))
        exchanges.add(len(sites.traffic))
    assert exchanges == {1, 2}


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("size", [5, LARGE])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_names_its_site_and_the_next_sum_works(value, size, masked):
    sites, terms = Adders(masked=masked), np.ones((3, 1, size))
    terms[1, 0, 3] = value
    with pytest.raises(SiteError, match="not finite") as caught:
        sites.total(terms)
    assert list(caught.value.causes) == ["site1"]
    assert (sites.total(np.ones((3, 1, size)))[0] == 3).all()


@pytest.mark.parametrize("size", [5, LARGE])
@pytest.mark.parametrize(("dtype", "value"), [("f4", 3e38), ("f8", 1e67), ("i4", 2**30), ("i8", -(2**62))])
def test_overflow_is_detected(dtype, value, size):
    with pytest.raises(SiteError, match=r"overflows|is above"):
        total_of(np.full((3, size), value, dtype))


@pytest.mark.parametrize("masked", [True, False])
def test_a_site_that_sits_out_adds_zeros(masked):
    sites = Adders(
        4, masked=masked, change=lambda own: [replace(s, policy=Policy(leave_out=True)) for s in own]
    )
    sites.federation = sites.federation.without("site2")
    totals = sites.total([[np.full(n, 10.0**k) for n in (1, LARGE)] for k in range(4)])
    assert set(np.concatenate(totals)) == {1011}


def test_two_sites_are_too_few():
    with pytest.raises(InputError, match="at least 3 sites"):
        Adders(2)
