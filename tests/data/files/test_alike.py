import pytest

from federated.errors import SubjectError
from tests.site_files import series


def write(folder, name, first):
    """Twelve people, of two sites with numbers for names, each with both diagnoses."""
    ids = range(first, first + 12)
    folder.table(ids, site=[1] * 6 + [2] * 6, dx=["TD", "ASD"] * 6)
    for k, subject in enumerate(ids):
        words = {"id": subject, "date": f"{2019 + k % 2}-0{1 + k % 3}-{10 + k}", "initials": chr(97 + k) * 2}
        folder.write("d/" + name[k * len(name) // 12 if len(name) > 2 else k % 2].format(**words), series(k))
    return {"files": "d/**/*_s{id}_*", "site": "site", "case": "ASD", "control": "TD"}


@pytest.mark.parametrize("first", [1, 997])
@pytest.mark.parametrize(
    "names",
    [
        ["36P/x_s{id}_a.txt", "aCompCor/x_s{id}_a.txt"],
        ["cc200_s{id}_{date}.txt", "cc400_s{id}_{date}.txt"],
        ["{date}/counts/x_s{id}_a.txt", "{date}/sift2/x_s{id}_a.txt"],
        ["2020-01-01/x_s{id}_a.txt", "2021-06-01/x_s{id}_a.txt"],
        ["x_s{id}_{initials}_a.txt", "x_s{id}_{initials}_b.txt"],
        ["x_s{id}_a.txt", "smooth/x_s{id}_a.txt"],
        ["TD/old/x_s{id}_task-rest.txt", "ASD/new/x_s{id}_task-rest.txt"],
        ["x_s{id}_rest.txt"] * 2 + ["x_s{id}_nback.txt"] * 2,
        ["a/x_s{id}_a.txt"] * 11 + ["b/x_s{id}_a.txt"],
    ],
)
def test_a_difference_that_nothing_accounts_for_is_refused(folder, names, first):
    settings = write(folder, names, first)
    for files in (settings["files"], [settings["files"], "more/{id}.txt"]):
        with pytest.raises(SubjectError, match="named differently") as caught:
            folder.load(**settings | {"files": files})
        assert ".txt" not in caught.value.cause


@pytest.mark.parametrize("first", [1, 997])
@pytest.mark.parametrize(
    "names",
    [
        ["td/x_s{id}_a.txt", "asd/x_s{id}_a.txt"],
        ["Controls/x_s{id}_a.txt", "Patients/x_s{id}_a.tsv"],
        ["{date}/x_s{id}_{initials}.txt"] * 2,
        ["x_s{id}_Condition001_{date}.txt"] * 2,
        ["Peking_1_s{id}_a.txt", "Peking_2_s{id}_a.txt", "NYU_s{id}_a.txt", "NYU_s{id}_a.txt"],
        ["1/x_s{id}_a.txt", "1/x_s{id}_a.txt", "2/x_s{id}_a.txt", "2/x_s{id}_a.txt"],
    ],
)
def test_sites_diagnoses_dates_and_initials_may_differ(folder, names, first):
    settings = write(folder, names, first)
    assert len(folder.load(**settings).ids) == 12
    assert len(folder.load(**settings, keep={"site": 1}).ids) == 6
