import numpy as np
import pandas as pd
import pytest

from federated.errors import SubjectError
from federated.study.drafting.choice import look_inside
from tests.site_files import NAMED_ATLAS, NAMES, edges, series

R = np.corrcoef(series(0).T)
OFF = R - np.diag(R.diagonal())
Z = np.arctanh(OFF)


def with_diagonal(matrix, value):
    return np.where(np.eye(6, dtype=bool), value, matrix)


def load(folder, matrix, kind="correlation", **changes):
    folder.table(["s1"])
    folder.write("scans/s1.txt", matrix)
    return folder.load(kind=kind, **changes)


@pytest.mark.parametrize(
    ("matrix", "kind"),
    [
        (R, "correlation"),
        (OFF, "correlation"),
        (with_diagonal(R, np.nan), "correlation"),
        (np.triu(R), "correlation"),
        (np.tril(OFF), "correlation"),
        (np.where(np.tri(6, k=-1), R, np.nan), "correlation"),
        ("".join(" ".join(map(str, row[: i + 1])) + "\n" for i, row in enumerate(R)), "correlation"),
        (pd.DataFrame(np.where(np.tri(6), R, np.nan)).to_csv(header=False, index=False), "correlation"),
        (pd.DataFrame(np.where(np.tri(6, k=-1), R, np.nan), NAMES, NAMES).to_csv(), "correlation"),
        (with_diagonal(Z, 1) + np.diag([17, 5, np.inf, 17, 17, 6]), "fisher_z"),
        (Z, "fisher_z"),
        (with_diagonal(Z, np.inf), "fisher_z"),
        (np.triu(with_diagonal(Z, np.inf)), "fisher_z"),
    ],
    ids=range(13),
)
def test_any_diagonal_and_either_triangle_give_the_same_edges(folder, matrix, kind):
    np.testing.assert_allclose(load(folder, matrix, kind).features, [edges(R)], atol=1e-6)


def test_fisher_z_on_request(folder):
    np.testing.assert_allclose(load(folder, R, connectivity="fisher_z").features, [edges(Z)], atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "kind", "message"),
    [
        (4 * Z, "correlation", 'kind = "fisher_z"'),
        (with_diagonal(Z, np.inf), "correlation", 'diagonal reaches inf.*kind = "fisher_z"'),
        (np.cov(series(0).T) / 10, "correlation", "covariances"),
        (np.cov(series(0).T), "fisher_z", "covariances"),
        (R, "fisher_z", 'kind = "correlation"'),
        (R, "timeseries", "symmetric matrix"),
        (series(0), "correlation", 'not square.*kind = "timeseries"'),
        (series(0, 6) / 9, "correlation", "not symmetric"),
        (np.where(np.isclose(R, R[1, 2]), np.nan, R), "correlation", "NaN"),
        (R[:5, :5], "correlation", "has 5 and the atlas has 6"),
    ],
    ids=range(10),
)
def test_a_matrix_that_is_not_what_was_declared(folder, matrix, kind, message):
    with pytest.raises(SubjectError, match=message):
        load(folder, matrix, kind)


@pytest.mark.parametrize("marker", [np.nan, 0, -999])
def test_a_missing_region_is_flat(folder, marker):
    matrix, expected = R.copy(), R.copy()
    matrix[1] = matrix[:, 1] = marker
    expected[1] = expected[:, 1] = 0
    cohort = load(folder, matrix)
    np.testing.assert_allclose(cohort.features, [edges(expected)], atol=1e-6)
    assert cohort.with_flat_regions == 1


def test_named_rows_and_columns_are_sorted_into_the_atlas_order(folder):
    frame = pd.DataFrame(R, NAMES, NAMES).iloc[[3, 1, 0, 5, 2, 4], [5, 4, 3, 2, 1, 0]]
    cohort = load(folder, frame.to_csv(sep="\t", index_label="Node"), atlas=NAMED_ATLAS)
    np.testing.assert_allclose(cohort.features, [edges(R)], atol=1e-6)


def test_runs_are_averaged_as_fisher_z(folder):
    other = np.corrcoef(series(1).T)
    folder.table([1])
    folder.write("scans/1_run-1.npy", R)
    folder.write("scans/1_run-2.npy", other)
    expected = np.tanh((edges(Z) + np.arctanh(edges(other))) / 2)
    np.testing.assert_allclose(
        folder.load(kind="correlation", files="scans/{id}_*").features, [expected], atol=1e-6
    )


WIDE = np.corrcoef(series(3, 60, 30).T) - np.eye(30)
NOISE = np.tril(np.random.default_rng(0).standard_normal((30, 30)), -1)
NOT_Z = {
    "counts": np.rint(3000 * WIDE**4),
    "binary": (WIDE > 0.3) * 1.0,
    "weighted counts": 900 * WIDE**4,
    "logarithms": np.log1p(900 * WIDE**2),
    "z statistics": np.arctanh(WIDE) * 57**0.5,
    "z statistics of noise": NOISE + NOISE.T,
    "covariances": np.cov(series(3, 60, 30).T) * 9,
}


@pytest.mark.parametrize("name", NOT_Z)
def test_other_matrices_are_used_as_stored_and_never_as_fisher_z(folder, name):
    with pytest.raises(SubjectError, match='kind = "matrix"'):
        load(folder, NOT_Z[name], "fisher_z", atlas=None)
    found = load(folder, np.triu(NOT_Z[name]), "matrix", atlas=None).features
    np.testing.assert_allclose(found, [edges(NOT_Z[name])], rtol=1e-6)
    assert look_inside([folder.path / "scans/s1.txt"]).kind == "matrix"


def test_the_logarithm_of_a_matrix(folder):
    load(folder, NOT_Z["counts"], "matrix", atlas=None)
    found = folder.load(None, kind="matrix", log=True).features
    np.testing.assert_allclose(found, [np.log(1 + edges(NOT_Z["counts"]))], rtol=1e-6)
    with pytest.raises(SubjectError, match="negative values"):
        load(folder, -OFF, "matrix", log=True)


STRONG = np.corrcoef((series(0) + 3 * series(1, regions=1)).T) * (1 - np.eye(6))


@pytest.mark.parametrize(
    ("matrix", "kind"),
    [
        (R, "correlation"),
        (STRONG, "correlation"),
        (np.arctanh(STRONG), "fisher_z"),
        (with_diagonal(Z, np.inf), "fisher_z"),
        (with_diagonal(Z, 6.1), "fisher_z"),
        (Z, None),
        (with_diagonal(Z, np.nan), None),
        (np.abs(NOISE + NOISE.T) * (np.abs(NOISE + NOISE.T) < 0.95), None),
    ],
    ids=range(8),
)
def test_a_kind_is_drafted_only_if_the_values_prove_it(folder, matrix, kind):
    found = look_inside([folder.write("a.txt", matrix)])
    assert (found.kind, bool(found.question(None))) == (kind, kind is None)
