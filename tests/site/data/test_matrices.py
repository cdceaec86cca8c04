import numpy as np
import pandas as pd
import pytest

from federated.errors import SubjectError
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
