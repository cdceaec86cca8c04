import gzip

import openpyxl
import pytest

from federated.data.tables.cells import code, number, numbers
from federated.data.tables.table import open_table, read_rows
from federated.errors import InputError

ROWS = [["007", "New York", "1"], ["8", "Kki", ""]]


def read(path):
    table = open_table(path, "Subject ID")
    places = [table.find(name) for name in ("Subject ID", "site", "dx")]
    return [[row.cells[i].strip() for i in places] for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        "Subject ID,site,dx\n007,New York,1\n8,Kki,\n",
        "\ufeffsubject_id;SITE;Dx\r\n007;New York;1\r\n8;Kki;\r\n",
        "Subject ID\tsite\tdx\r007\tNew York\t1\r8\tKki",
        'sep=,\n"Subject ID", "site", "dx"\n"007", "New York", "1"\n"8", "Kki", ""\n',
        "Export of 3 May,,\nSubject ID,,\n\nSubject ID,site,dx,\n007,New York,1,\n,,,\n8,Kki,,\n\n",
        "Study, second wave\ndx|site|Subject ID\n1|New York|007\ndx|site|Subject ID\n|Kki|8\n",
        'Subject ID,site,dx,notes\n007,New York,1,"a; b\nc"\n8,Kki,,d; e\n',
        'SubjectID  site  dx\n007  "New York"  1\n8    Kki\n',
    ],
    ids=range(8),
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read(tmp_path / "t.csv") == ROWS


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Phenotypes"], [], ["Subject ID", "site", "dx"], ["007", "New York", 1], [8, "Kki", None]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"Subjet ID,site\n1,a\n", "Did you mean 'Subjet ID'"),
        ("t.csv", b"Subject ID,site,dx\n1,New York, NY,1\n", "Line 2 .* 4 cells"),
        ("t.csv", b"Subject ID,site,dx,dx\n1,a,0,1\n", "2 columns named 'dx'"),
        ("t.csv", b'Subject ID,site,dx\n1,"a,0\n2,b,1\n', "unclosed quote"),
        ("t.csv", "Subject ID,site,dx\n1,Zürich,0\n".encode("cp1252"), "CSV UTF-8"),
        ("t.xlsx", b"Subject ID,site\n", "not what its name says"),
    ],
    ids=range(7),
)
def test_errors_name_the_file_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path / name)
    assert name in str(caught.value)


def test_the_size_limit_holds_after_decompression(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 100_000))
    with pytest.raises(InputError, match="over the limit"):
        list(read_rows(tmp_path / "t.csv.gz", max_bytes=10_000))


def test_cells():
    assert {code(text) for text in ("1", "01", "+1", "1.0", "1,00", " 1 ")} == {"1"}
    assert len({code(text) for text in ("1", "10", "-1", "1.5", "0", "100")}) == 6
    assert [number(text) for text in ("1,5", "−2", "1e3", "1_0", "1,234.5")] == [1.5, -2, 1000, None, None]


def test_a_date_with_underscores_is_not_a_number():
    assert numbers(["1.5", "2"]).tolist() == [1.5, 2]
    with pytest.raises(ValueError, match="1"):
        numbers(["1.5", "2019_01_03"])
