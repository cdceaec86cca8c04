import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from pydantic import ValidationError

from federated.data.loading import load_cohort
from federated.errors import InputError, SubjectError
from tests.site_files import ATLAS, edges, series


@pytest.mark.parametrize(
    "sex", [["M", "F", "f", "m"], ["male", "Female", " FEMALE", "Male"], ["no", "Y", "TRUE", "false"]]
)
def test_words_get_the_same_codes_whichever_a_site_has(folder, sex):
    folder.subjects(4, Sex=sex, age=[9, '"10,5"', 11.0, 12])
    cohort = folder.load(covariates=["age", "sex"])
    assert cohort.covariates.tolist() == [[9, 0], [10.5, 1], [11, 1], [12, 0]]
    assert cohort.covariates_in_words == (1,)
    assert folder.load(covariates="sex", keep={"id": [2, 3]}).covariates.tolist() == [[1], [1]]


def test_a_missing_value_leaves_nobody_out_and_is_listed(folder):
    folder.subjects(4, age=[9, "n/a", -9999, 12])
    np.testing.assert_array_equal(folder.load(covariates="age").covariates[:, 0], [9, np.nan, np.nan, 12])
    assert folder.listing().count("no age") == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, "secret", 2], "mixes words and numbers"),
        ([1, "inf", 2], "is infinite"),
        (["M", 2, 1], "mixes words and numbers"),
        (['"1,350"', 2, 1], "two ways"),
    ],
)
def test_unclear_values_are_refused_and_stay_at_the_site(folder, values, message):
    folder.subjects(3, sex=values)
    with pytest.raises(SubjectError, match=message) as caught:
        folder.load(covariates="sex")
    assert "secret" not in caught.value.cause


def test_the_diagnosis_is_no_covariate_and_a_covariate_is_no_feature(folder):
    folder.table([1, 2], age=[30, 40], volume=[0.5, 0.25])
    with pytest.raises(ValidationError, match="outcome"):
        folder.settings(covariates="DX")
    cohort = folder.load(None, kind="features", files=[], covariates="age")
    assert cohort.features.tolist() == [[0.5], [0.25]]


def test_only_training_needs_the_columns(folder):
    folder.subjects(2)
    with pytest.raises(InputError, match="no column 'age'"):
        folder.load(covariates="age")
    cohort = load_cohort(folder.settings(covariates="age"), ATLAS, None, workspace=None, labelled=False)
    assert np.isnan(cohort.covariates).all()


def test_shrinkage_is_nilearns_and_is_never_applied_twice(folder):
    folder.subjects(3)
    expected = ConnectivityMeasure(kind="correlation").fit_transform([series(i) for i in (1, 2, 3)])
    for _ in ("computed", "cached"):
        for connectivity in ("correlation", "shrunk_correlation"):
            cohort = folder.load(connectivity=connectivity)
            found = cohort.features * (1 - cohort.shrinkage[:, None])
            np.testing.assert_allclose(found, [edges(matrix) for matrix in expected], atol=1e-5)
    assert not cohort.shrinkage.any()
