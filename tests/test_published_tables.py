"""Tables in the forms in which they are published, against the arrays that they were made from."""

import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rhoflow as rf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from openpyxl.chart import BarChart, Reference
from test_tables import reader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 150  # more than the sample from which the layout is judged
NUMBERS = (np.random.default_rng(0).normal(size=(ROWS, 4)) * [1, 30, 0.1, 5]).round(4)
FRAME = pd.DataFrame(NUMBERS, columns=["a", "b", "c", "y"])
CSV = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path / "table.data", "y")


def savetxt(values=NUMBERS, **options):
    np.savetxt(text := io.StringIO(), values, **options)
    return text.getvalue()


def assert_whole(data, names=("a", "b", "c")):
    assert_array_equal(np.c_[data.X, data.y], NUMBERS)
    assert data.feature_names == names


WITH_HEADER = {
    "to_string": FRAME.to_string(),
    "to_string without the index": FRAME.to_string(index=False),
    "savetxt": savetxt(fmt="%9.4f", header="a b c y"),
    "savetxt with commas": savetxt(delimiter=",", header="a,b,c,y"),
    "comments": savetxt(header="Measured on the roof in May\nby two of us\na b c y"),
    "a title in prose": "What we measured on the roof in May\n\n" + FRAME.to_string(),
    "R": FRAME.rename(index=lambda k: f'"{k + 1}"').to_csv(sep=" ", quoting=3, index_label=False),
    "left-aligned": "a b c y\n" + savetxt(fmt="%-10.4f"),
    "padded commas": "a, b, c, y\n" + savetxt(fmt="%9.4f", delimiter=","),
    "bars": CSV.replace(",", " | "),
    "doubled tabs": CSV.replace(",", "\t").replace("\t-", "\t\t-"),
    "carriage returns": CSV.replace("\n", "\r"),
    "a late trailing delimiter": CSV.rstrip() + ",,\n",
}
WITHOUT_HEADER = {
    "savetxt": savetxt(),
    "aligned": savetxt(fmt="%9.4f"),
    "commas": savetxt(delimiter=","),
    "a comment": savetxt(header="Some numbers that we measured"),
    "a title of a word fewer": "Our own measurements\n\n" + savetxt(fmt="%9.4f"),
    "a title": "Measurements\n" + savetxt(delimiter=";"),
    "trailing delimiter": savetxt(delimiter=",", newline=",\n"),
}


@pytest.mark.parametrize("target", ["y", -1])
@pytest.mark.parametrize("layout", WITH_HEADER)
def test_layouts_with_a_header(layout, target, read):
    assert_whole(read(WITH_HEADER[layout], target))


@pytest.mark.parametrize("target", [-1, "-1", 3, "column 4"])
@pytest.mark.parametrize("layout", WITHOUT_HEADER)
def test_without_a_header_every_row_is_read(layout, target, read):
    assert_whole(read(WITHOUT_HEADER[layout], target), ("column 1", "column 2", "column 3"))


@pytest.mark.parametrize("index", [True, False])
def test_aligned_names_and_cells_may_hold_spaces(index, read):
    frame = FRAME.rename(columns={"a": "sepal length (cm)"}).assign(town=["New York", "Rome"] * 75)
    data = read(frame.to_string(index=index))
    assert data.feature_names == ("sepal length (cm)", "b", "c", "town=New York", "town=Rome")
    assert_array_equal(np.c_[data.X[:, :3], data.y], NUMBERS)


def test_a_name_with_a_space_does_not_shift_the_others(read):
    assert_whole(read(FRAME.rename(columns={"c": "c d"}).to_string()), ("a", "b", "c d"))


def test_aligned_numbers_before_a_tab_and_a_quoted_name(read):
    lines = savetxt(fmt="%-10.4f").splitlines()
    text = "".join(f'{line}\t"car no {k}"\n' for k, line in enumerate(lines))
    assert_whole(read(text, 3), ("column 1", "column 2", "column 3"))


@pytest.mark.parametrize("delimiter", [",", "   "])
def test_a_late_short_row_is_not_read_into_the_wrong_columns(delimiter, read):
    with pytest.warns(UserWarning, match="1 row with fewer than 4 cells: 152"):
        data = read((CSV + "1,2,3\n").replace(",", delimiter), "a", features=["b"])
    assert_array_equal(data.y, NUMBERS[:, 0])
    with pytest.raises(ValueError, match=r"row 152 .* has 5 cells"):
        read((CSV + "1,2,3,4,5\n").replace(",", delimiter))


def test_a_value_in_the_first_row_is_no_name(read):
    labelled = FRAME.assign(y=["setosa", "virginica"] * 75).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match=r"looks like data.*-1 for the last"):
        read(labelled, "setosa")
    assert len(read(labelled, -1)) == ROWS
    signs = FRAME.assign(y=[-1, 1] * 75).to_csv(index=False, header=False)
    assert read(signs, "-1").y.tolist() == [-1, 1] * 75


def test_a_first_row_with_a_code_or_gaps_is_data(read):
    tickets = [f"PC {k}" if k % 4 == 0 else 1000 + k for k in range(ROWS)]
    coded = FRAME.assign(ticket=tickets).to_csv(index=False, header=False)
    assert_whole(read(coded, 3), ("column 1", "column 2", "column 3"))
    assert len(read("1.5,,,2.5\n" + savetxt(delimiter=","), -1, features=0)) == ROWS + 1


def test_a_table_of_words_alone(read):
    words = "".join(f"{'pe'[k % 2]},{'xbs'[k % 3]}\n" for k in range(30))
    assert len(read(words, 0)) == len(read("edible,cap\n" + words, 0)) == 30


@pytest.mark.parametrize(
    "names", ["450,550,650,750", "2019,2021,2020,7", "402.5,410.1,433.3,440.9"]
)
def test_a_header_of_numbers_is_asked_about(names, read):
    text = CSV.replace("a,b,c,y", names)
    with pytest.raises(ValueError, match="could be names or data"):
        read(text, -1)
    *features, target = names.split(",")
    assert_whole(read(text, -1, header=True), tuple(features))
    assert_whole(read(text, target), tuple(features))
    assert len(read(text, -1, header=False)) == ROWS + 1


SAVERS = {
    **dict.fromkeys(
        ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip", "T.CSV.GZ"],
        lambda path: FRAME.to_csv(path, index=False),
    ),
    "t.data.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_string().encode("utf-16"))),
    "t.parquet": FRAME.to_parquet,
    "t.npz": lambda path: np.savez(path, **FRAME, description=["made up"]),
    "t.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_kinds_of_file(name, tmp_path):
    SAVERS[name](tmp_path / name)
    assert_whole(rf.read_table(tmp_path / name, "y"))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(ValueError, match="is not a table that can be read"):
        rf.read_table(tmp_path / name, "y")


def test_a_matrix_in_an_archive(tmp_path):
    np.savez(path := tmp_path / "t.npz", X=NUMBERS[:, :3], y=NUMBERS[:, 3], more=np.ones((999, 9)))
    assert_whole(rf.read_table(path, "y"), ("X[0]", "X[1]", "X[2]"))
    assert_whole(rf.read_table(path, "y", features="X"), ("X[0]", "X[1]", "X[2]"))
    np.savez(path, X=np.array([{}, {}]), y=[1, 2])
    with pytest.raises(ValueError, match="allow_pickle"):
        rf.read_table(path, "y")


def test_a_frame_is_read_by_its_types_and_left_alone():
    frame = pd.DataFrame(
        {
            "count": pd.array([5, None, 7, 9], "Int64"),
            "level": pd.Categorical([10, 20, 10, 20]),
            "flag": [True, False, False, True],
            0: np.float32([0.5, 1, 2, 4]),
            "y": ["u", "v", "v", "u"],
        },
        index=[3, 3, 1, 0],
    )
    before = frame.copy()
    data = rf.read_table(frame, -1)
    assert data.feature_names == ("count", "level=10", "level=20", "flag=False", "flag=True", "0")
    assert data.X.tolist() == [[5, 1, 0, 0, 1, 0.5], [7, 1, 0, 1, 0, 2], [9, 0, 1, 0, 1, 4]]
    assert data.y.tolist() == ["u", "v", "u"]
    pd.testing.assert_frame_equal(frame, before)
    assert rf.read_table(FRAME.assign(lists=NUMBERS.tolist()), "y").dim == 3
    with pytest.raises(ValueError, match="'day' looks like numbers"):
        rf.read_table(frame.assign(day=pd.date_range("2020", periods=4)), "y")


@pytest.mark.parametrize("first", ["hidden", "chart", "empty"])
def test_the_first_visible_worksheet_is_read(first, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [list(FRAME), *NUMBERS.tolist()]:
        sheet.append(row)
    if first == "hidden":
        for row in [["a", "y"], [1, 2], [3, 5]]:
            book.active.append(row)
        book.active.sheet_state = "hidden"
    if first == "chart":
        (chart := BarChart()).add_data(Reference(sheet, 1, 1, 1, 5))
        book.create_chartsheet("chart", 0).add_chart(chart)
    book.save(tmp_path / "t.xlsx")
    assert_whole(rf.read_table(tmp_path / "t.xlsx", "y"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(ROWS) + 1),
        ("Unnamed: 0", np.arange(ROWS) * 3),
        ("Sample", np.arange(ROWS)[::-1] + 1001),
        ("PassengerId", np.random.default_rng(0).permutation(10 * ROWS)[:ROWS]),
        ("No", np.random.default_rng(0).permutation(ROWS)),
    ],
)
def test_a_column_that_numbers_the_rows_is_left_out(name, values, read):
    text = FRAME.assign(**{name: values}).to_csv(index=False)
    with pytest.warns(UserWarning, match=f"Left out column '{name}': it only numbers the rows"):
        assert_whole(read(text))
    assert_array_equal(read(text, features=[name]).X[:, 0], values)


def test_whole_numbers_that_measure_something_stay(read):
    frame = FRAME.assign(mass=3000 + 17 * np.arange(ROWS), site_id=np.arange(ROWS) % 7)
    assert read(frame.to_csv(index=False)).feature_names[3:] == ("mass", "site_id")
    assert rf.read_table(FRAME[["y"]].assign(x=range(ROWS)), "y").feature_names == ("x",)


@pytest.mark.parametrize(
    "labels",
    [
        ["<=50K", ">50K"],
        ["1st", "2nd", "3rd"],
        ["4th", "5th", "6th"],
        ["18-24", "25-34", "65+"],
        ["1. Low", "2. High"],
        ["1 Low", "2 High"],
        ["2WD", "4WD"],
        ["2", "3", "4", "5more"],
        ["0", "1", "3+"],
        ["2", "4", "more"],
        ["113803", "347082", "A/5 21171", "PC 17599", "STON/O2. 3101282"],
        ["None", "Gas"],
        ["FALSE", "TRUE"],
    ],
    ids=str,
)
def test_labels_with_digits_are_categories(labels, read):
    cells = np.resize(labels, ROWS)
    text = FRAME.assign(v=cells).to_csv(index=False)
    assert read(text, "v").y.tolist() == cells.tolist()
    assert_array_equal(read(text).X[:, 3:], cells[:, None] == sorted(labels))


def test_one_message_names_every_doubtful_column(read):
    frame = FRAME.assign(price=FRAME.a.map("${}".format), day="2020-01-31", dose=["<0.5", 1.5] * 75)
    with pytest.raises(ValueError, match=r"'price' .* 'day' .* 'dose' .* row 2 has '<0.5'"):
        read(frame.to_csv(index=False))


def test_a_comma_between_digits_has_both_its_readings_named(read):
    text = 'v,y\n950,1.5\n"4,323",2.5\n'
    with pytest.raises(ValueError, match=r"4323 with --thousands , .* 4\.323 with --decimal ,"):
        read(text)
    assert read(text, thousands=",").X.tolist() == [[950], [4323]]
    with pytest.raises(ValueError, match="row 3 has '4,32'"):
        read(text.replace("323", "32"), thousands=",")
    assert read("1,5 2,5\n3,5 4,1\n", -1, decimal=",").y.tolist() == [2.5, 4.1]
    continental = "v;y\n950,5;1\n1.004.323,25;2,5\n"
    assert read(continental, decimal=",", thousands=".").X.tolist() == [[950.5], [1004323.25]]


def test_over_half_of_the_rows_are_never_dropped(read):
    gappy = FRAME.assign(b=FRAME.b.where(FRAME.index < 74))
    with pytest.raises(ValueError, match=r"only 74 of the 150 .* 76 rows with no value for 'b'"):
        read(gappy.to_csv(index=False))
    assert len(rf.read_table(gappy, "y", features=["a", "c"])) == ROWS
    with pytest.raises(ValueError, match="200 rows with fewer than 4 cells"):
        read(CSV + "1,2\n" * 200)


def test_many_numbered_classes(read):
    numbered = FRAME.assign(y=np.arange(ROWS) % 20)
    with pytest.warns(UserWarning, match="for amounts; for classes, choose the softmax"):
        assert rf.read_table(numbered, "y").loss == "square"
    assert rf.read_table(numbered.rename(columns={"y": "label"}), "label").outputs == 20


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", range(3))
def test_a_sample_may_end_within_a_letter(encoding, padding, read):
    text = "x" * (padding + 1) + ",y\n" + ("é" * 200 + ",1.5\n") * 700 + "a,2\n"
    assert read(text.encode(encoding)).feature_names[1].endswith("=" + "é" * 200)


def test_what_comes_late_in_a_large_file(read):
    """It is large enough for pandas to parse it in pieces."""
    count = 300_000
    text = "x,name,town,y\n" + "".join(f"0.5,n{k},Rome,{k % 2}.5\n" for k in range(count))
    late = "\nx,name,town,y\n-,a,Rome,1\n 2.5 ,b,Zürich,7\nTotal,,,\n"
    with pytest.warns(UserWarning, match=f"no value for 'x': {count + 4}"):
        data = read((text + late).encode("cp1252"))
    assert data.feature_names == ("x", "town=Rome", "town=Zürich")
    assert data.X.sum(axis=0).tolist() == [0.5 * count + 2.5, count, 1]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    values=arrays(float, (12, 3), elements=st.floats(-1e300, 1e300), unique=True),
    delimiter=st.sampled_from([",", ";", "\t", " ", "   ", ", "]),
    fmt=st.sampled_from(["%.17g", "%26.17e", "%s"]),
    footer=st.sampled_from(["", "End"]),
)
def test_every_digit_is_read(values, delimiter, fmt, footer, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "digits.txt"
    np.savetxt(path, values, fmt, delimiter, footer=footer)
    data = rf.read_table(path, 0, features=[1, 2], header=False, loss="square")
    assert_array_equal(np.c_[data.y, data.X], values)
