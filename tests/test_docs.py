import re
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: "".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, code in EXAMPLES.items() if code])
def test_the_examples_run_without_errors_or_warnings(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {})
    pyplot.close("all")


def test_the_map_and_the_glossary_name_only_files_and_words_that_the_code_has():
    files = [file for folder in ("python", "cpp", "tests") for file in (ROOT / folder).rglob("*")]
    sources = [file for file in files if file.suffix in (".py", ".pyi", ".hpp", ".cpp")]
    words = set(re.findall(r"\w+", " ".join(file.read_text("utf-8") for file in sources)))
    pages = [(ROOT / "docs" / page).read_text("utf-8") for page in ("code.md", "glossary.md")]
    quoted = re.findall(r"`([^`]+)`", "".join(pages).partition("## The Python layers")[2])
    paths = [text for text in quoted if re.fullmatch(r"[\w/]+(/|\.py|\.hpp|\.cpp)", text)]
    names = [text for text in quoted if re.fullmatch(r"\w+", text)]
    assert len(paths) > 100
    assert [p for p in paths if not any(file.match(p) for file in files)] == []
    assert [name for name in names if name not in words] == []
