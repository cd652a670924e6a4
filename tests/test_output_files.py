"""A command replaces only what rhoflow wrote."""

import pandas as pd
import pytest
import rhoflow as rf
from click.testing import CliRunner
from reference import problem
from rhoflow.cli import main
from rhoflow.cli.output import Outputs

SMALL = "penguins --width 8 --time 1"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()


def command(words):
    return CliRunner().invoke(main, words.split())


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (f"compare {SMALL}", "table.csv"),
        (f"compare {SMALL}", "figure.png"),
        (f"train {SMALL}", "curves.csv"),
        ("unmix in.csv", "mixing.csv"),
        ("diffuse quadratic", "curves.csv"),
        ("reproduce two-states --quick", "two-states.csv"),
        ("plot out/run.npz", "run.png"),
    ],
)
def test_a_users_own_file_is_refused_before_any_work(words, name, tmp_path):
    (tmp_path / "in.csv").touch()
    rf.gradient_flow(*problem(), 0.1).save("out/run.npz")
    (own := tmp_path / "out" / name).write_text("method,time\nmine,1\n")
    result = command(words)
    assert (result.exit_code, f"would replace out/{name}" in result.output) == (1, True)
    assert own.read_text() == "method,time\nmine,1\n"
    assert {path.name for path in own.parent.iterdir()} == {name, "run.npz"}


def test_earlier_output_is_replaced_until_the_user_changes_it(tmp_path):
    curves = tmp_path / "out/curves.csv"
    assert command(f"train {SMALL}").exit_code == 0
    curves.chmod(0o600)
    assert command(f"train {SMALL} --method sgd").exit_code == 0
    assert (set(pd.read_csv(curves).method), curves.stat().st_mode & 0o777) == ({"SGD"}, 0o600)
    curves.write_text(edited := curves.read_text() + "my remark\n")
    assert command(f"train {SMALL}").exit_code == 1
    assert curves.read_text() == edited


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    outputs = Outputs(tmp_path, "table.csv")
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(ValueError, match="would replace"):
        outputs.write("table.csv", b"results")
    assert (tmp_path / "table.csv").read_text() == "mine"


def test_continued_work_needs_no_record_until_there_is_one(tmp_path):
    (table := tmp_path / "sweep.csv").write_text("earlier results")
    Outputs(tmp_path, table.name, continued=True).write(table.name, b"more results")
    assert table.read_text() == "more results"
    table.write_text("mine")
    with pytest.raises(ValueError, match="would replace"):
        Outputs(tmp_path, table.name, continued=True)


def test_no_text_becomes_a_formula(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "@x", "-2+3", "-inf", "-5", "b"], "n": -1.5})
    Outputs(tmp_path, "t.csv").write_table("t.csv", table)
    assert pd.read_csv("t.csv").to_dict("list") == {
        "'=a": ["'=1+1", "'@x", "'-2+3", "-inf", "-5", "b"],
        "n": [-1.5] * 6,
    }
