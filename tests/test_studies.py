import ast
import importlib
import inspect

import pandas as pd
import pytest
from click.testing import CliRunner
from rhoflow.cli import main
from rhoflow.studies import NAMES, two_states


@pytest.mark.parametrize("name", NAMES)
def test_each_study_finds_its_known_values(name, tmp_path):
    result = CliRunner().invoke(main, ["reproduce", name, "--quick", "--out", str(tmp_path)])
    assert result.exit_code == 0, (result.output, result.exception)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert len(pd.read_csv(tmp_path / f"{name}.csv")) > 2


@pytest.mark.parametrize("name", NAMES)
def test_each_study_keeps_to_the_public_interface(name):
    source = inspect.getsource(importlib.import_module(f"rhoflow.studies.{name.replace('-', '_')}"))
    for node in ast.walk(ast.parse(source)):
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))
        assert not (
            isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("rhoflow."))
        )
    assert CliRunner().invoke(main, ["reproduce", name, "--source"]).output == source


def test_the_list_and_a_value_that_is_off(tmp_path, monkeypatch):
    listed = CliRunner().invoke(main, ["reproduce", "--list"]).output
    assert tuple(line.split()[0] for line in listed.splitlines()) == NAMES
    monkeypatch.setattr(two_states, "START", two_states.START * 1.01)
    result = CliRunner().invoke(
        main, ["reproduce", "two-states", "--quick", "--out", str(tmp_path)]
    )
    assert (result.exit_code, result.output.count("OFF")) == (1, 2)
