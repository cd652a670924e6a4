import numpy as np
import openpyxl
import pytest
import rhoflow as rf

CLEAN = "length,site,mass,kind\n" + "".join(
    f"{k * 1.25 - 3},{['Åland', 'Sud'][k % 2]},{3000 + 17 * k},{'xyz'[k % 3]}\n" for k in range(12)
)
X = [[k * 1.25 - 3, k % 2, 1 - k % 2, 3000 + 17 * k] for k in range(12)]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reader(path, default_target):
    def read(content, target=default_target, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rf.read_table(path, target, **options)

    return read


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path / "table [1].csv", "kind")


def assert_clean(data):
    assert data.X.tolist() == X
    assert data.y.tolist() == list("xyz" * 4)
    assert data.feature_names == ("length", "site=Sud", "site=Åland", "mass")
    assert data.loss == "softmax"


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("Å", "A\u030a", 1),
    "windows-1252": CLEAN.encode("cp1252"),
    "total": CLEAN + "Total,,37122,\n",
    "details above": "Source,Census\nA,B,C,D\n" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("z\n", "z\n\n  \n,,,\n"),
    "title": "Field notes, by kind\n\n" + CLEAN,
    "title that is the target": "Kind,,,\n" + CLEAN,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{k - 1 if k else ''},{row}\n" for k, row in enumerate(CLEAN.split())),
    "missing values": CLEAN + "NA,Sud,1,x\n1,,1,x\n1,Sud,?,x\n1,Sud,1,N/A\ninf,Sud,1,x\n",
    "footer": CLEAN + "Source: our own\n",
    "header again": CLEAN + CLEAN.split()[0],
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_as_people_save_it(name, read):
    assert_clean(read(SAVED_AS[name]))


def test_a_spreadsheet(tmp_path):
    book = openpyxl.Workbook()
    header, *rows = (line.split(",") for line in CLEAN.split())
    for row in [["A title"], [], header, *([float(a), b, int(c), d] for a, b, c, d in rows)]:
        book.active.append(row)
    book.save(tmp_path / "table.XLSX")
    assert_clean(rf.read_table(tmp_path / "table.XLSX", "kind"))
    assert_clean(rf.read_table(tmp_path / "table.XLSX", "kind", decimal=","))


def test_decimal_commas_are_named_and_then_read(read):
    continental = CLEAN.replace(",", ";").replace(".", ",")
    with pytest.raises(ValueError, match=r"'length' .* row 2 has '-3,0'.*--decimal ,"):
        read(continental)
    assert_clean(read(continental, decimal=","))


def test_dropped_rows_are_named_with_the_reason(read):
    with pytest.warns(UserWarning, match="Dropped 2 rows with no value for 'mass': 15, 16."):
        read(CLEAN + "\n1,Sud,,x\n2,Sud,NA,y\n")
    assert len(read(CLEAN + "1,Sud,,x\n", features=["length"])) == 13


@pytest.mark.parametrize(
    "spelling",
    ["${}", "{} g", "{}%", "1,{}", "1 {}", "1_{}", "({})", "2020-1-{}", "Rs. {}", "US${}", "CHF{}"],
)
def test_numbers_are_never_silently_categories(spelling, read):
    table = "v;y\n" + "".join(f"{spelling.format(100 + k % 3)};{k / 7}\n" for k in range(12))
    with pytest.raises(ValueError, match="column 'v' looks like numbers, but row 2"):
        read(table, "y")
    assert read(table, "y", categorical=["v"]).dim == 3


def test_the_kind_of_target(read):
    assert read(CLEAN, "mass").loss == "square"
    numbered = CLEAN.replace(",x", ",1").replace(",y", ",2").replace(",z", ",3")
    with pytest.warns(UserWarning, match="3 whole numbers for classes"):
        assert read(numbered).classes.tolist() == [1, 2, 3]
    assert read(numbered, loss="square").y.tolist() == [1, 2, 3] * 4


def test_names_are_left_out_and_lookalikes_pointed_out(read):
    named = "".join(
        f"{'who' if k == 0 else 'id' + str(k)},{row}\n" for k, row in enumerate(CLEAN.split())
    )
    with pytest.warns(UserWarning, match="Left out column 'who'"):
        assert_clean(read(named))
    with pytest.warns(UserWarning, match="'X', 'x', which count as different"):
        read(CLEAN + "1,Sud,1,X\n")


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("", "kind", "is empty"),
        (CLEAN.split()[0], "kind", "no row of 4 cells"),
        (CLEAN, "species", "no column 'species'; its columns are 'length', 'site'"),
        (CLEAN, "Sud", "no column 'Sud'"),
        (CLEAN.replace("mass", "kind"), "kind", "2 columns named 'kind'"),
        (CLEAN + "1,Sud,3,000,x\n", "kind", "row 14 .* has 5 cells"),
        (CLEAN + "1,Sud,heavy,x\n", "kind", "row 14 has 'heavy'"),
        ("a,y\n1,\n,2\n", "y", "none of the 2 rows is complete"),
        ("a,y\n1,2\n3,2\n", "y", "is 2.0 in every"),
        (
            bytes(np.random.default_rng(0).integers(256, size=999, dtype=np.uint8)),
            "y",
            "not a table",
        ),
    ],
    ids=range(10),
)
def test_a_table_that_cannot_be_used_gives_the_cause(content, target, message, read):
    with pytest.raises(ValueError, match=message):
        read(content, target)


def test_text_with_digits_is_pointed_out(read):
    with pytest.warns(UserWarning, match="'site' as 2 categories, such as 'Jan 1 2020'"):
        read(CLEAN.replace("Sud", "Jan 1 2020").replace("Åland", "May 2 2020"))


def test_headers_that_look_like_data(read):
    assert read("Source,Census\n2019,2020,y\n1,2,3.5\n4,5,6.5\n", "y").X.tolist() == [
        [1, 2],
        [4, 5],
    ]
    assert read(",c,y\n0,a,y\n1,b,n\n2,a,n\n", "y").y.tolist() == ["y", "n", "n"]


def test_quotes_and_accents_that_come_late(read):
    data = read("a,c,y\n" + "0.12345678901234567,plain,1.5\n" * 9000 + '2,"é, late",2.5\n', "y")
    assert data.feature_names == ("a", "c=plain", "c=é, late")


def test_other_encodings_and_a_category_called_na(read):
    data = read(
        "край,y\nNA,1.5\nюг,2.5\n".encode("cp1251"), "y", encoding="cp1251", categorical=["край"]
    )
    assert data.feature_names == ("край=NA", "край=юг")
