import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
from click.testing import CliRunner
from matplotlib import pyplot
from reference import problem
from rhoflow.cli import main

mpl.use("agg")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.linspace(-1, 1, 60)
    columns = {
        "$x^$": 500 * x,
        "$\\oops$": 9000 + 800 * x**2,
        "side": np.where(x > 0, "_右", "=1+1"),
    }
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    yield
    pyplot.close("all")


def train(*arguments):
    return CliRunner().invoke(main, ["train", "--width", "60", *arguments], catch_exceptions=False)


def test_train_on_the_penguins(tmp_path):
    result = train("penguins", "--out", "a/b")
    assert rf.build_info()["simd"] in result.output
    ends = pd.read_csv("a/b/curves.csv").groupby("method").last()
    assert list(ends.index) == ["SGD", "gradient flow"]
    assert (ends["test_accuracy"] > 0.93).all()
    assert f"test loss {ends['test_loss']['SGD']:.4f}" in result.output
    assert pyplot.imread(tmp_path / "a/b/figure.png").std() > 0.05


@pytest.mark.parametrize(
    "arguments",
    [
        ["--target", "$\\oops$"],
        ["--target", "$\\oops$", "--features", "$x^$"],
        ["--target", "side"],
        ["--target", "side", "--features", "$x^$", "--method", "sgd"],
    ],
)
def test_train_on_a_table_with_awkward_names(arguments):
    assert train("table.csv", *arguments).exit_code == 0
    losses = pd.read_csv("out/curves.csv")["test_loss"]
    assert losses.iloc[-1] < losses.iloc[0] / 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "--target", "y"], "absent.csv is not a file"),
        (["table.csv"], "--target"),
        (["table.csv", "--target", "y"], "no column 'y'"),
        (["table.csv", "--target", "side", "--loss", "square"], "holds text"),
        (["penguins", "--out", "table.csv/below"], "table.csv"),
        (["out/curves.csv", "--target", "loss"], "would be overwritten"),
        (["penguins", "--time", "nan"], "finite"),
        (["penguins", "--test", "1.5"], "holds out"),
        (["penguins", "--width", "1000000000000"], "GB"),
        (["table.csv", "--target", "$x^$", "--activation", "linear", "--step", "3"], "try step="),
    ],
)
def test_a_mistake_gives_one_line_and_a_failure(arguments, message):
    result = train(*arguments)
    assert result.exit_code == 1
    assert result.output.splitlines()[-1].startswith("Error: ")
    assert message in result.output.splitlines()[-1]


def test_compare_draws_each_series_under_its_own_name():
    net, data = problem()
    runs = {"_a$": rf.sgd(net, data, 1, seed=0, test=data), "b": rf.gradient_flow(net, data, 1)}
    ax = rf.plot.compare(runs)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a$", "_a$, test", "b"]
    assert np.array_equal(ax.lines[2].get_xydata().T, [runs["b"].times, runs["b"].loss])
    assert ax.get_xscale() == "linear"
    assert rf.gradient_flow(net, data, 9, record=rf.log_times(9)).plot(ax=ax).get_xscale() == "log"


def test_decision_regions_lie_under_their_data_in_its_own_units(penguins):
    net = rf.Network.random(50, 2, "tanh", outputs=3, bias=True, seed=0)
    ax = rf.plot.decision_regions(rf.gradient_flow(net, penguins[0], 100).final, penguins[0])
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    assert 160 < bottom < top < 240
    for dots in ax.collections:
        x, y = np.asarray(dots.get_offsets()).mean(axis=0)
        row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
        shade = image[int(row * len(image)), int(column * len(image))]
        assert np.allclose(shade[:3], dots.get_facecolor()[0, :3])


def test_paths_and_the_animation_follow_the_particles(tmp_path):
    run = rf.gradient_flow(*problem(dim=2), 3, record=4, keep=True)
    lines = rf.plot.paths(run, count=5).collections[0].get_segments()
    assert np.array_equal(lines, np.stack([state.w[:5] for state in run.states], axis=1))
    ax = pyplot.subplots()[1]
    rf.plot.animate(run, ax=ax).save(tmp_path / "cloud.gif", writer="pillow")
    assert np.array_equal(ax.collections[0].get_offsets(), run.final.w)
    with pytest.raises(ValueError, match="keep=True"):
        rf.plot.paths(rf.gradient_flow(*problem(), 1))


def test_a_histogram_lies_under_the_limits_density():
    model = rf.InfiniteNetwork(10)
    limit = rf.reduced.two_gaussians(model, rf.TwoGaussians(10, 0.5), 0, width=1024).final
    ax = rf.plot.histogram(model.sample(50_000, seed=0), limit)
    heights, edges, _ = ax.patches[0].get_data()
    density = np.interp((edges[1:] + edges[:-1]) / 2, *ax.lines[0].get_xydata().T)
    assert np.abs(heights - density).max() < 0.05 * heights.max()


def test_a_histogram_of_particles_on_a_sphere():
    w = rf.Network.random(50, 3, seed=0).w
    net = rf.Network(np.ones(50), w / np.linalg.norm(w, axis=1, keepdims=True))
    heights, edges, _ = rf.plot.histogram(net).patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def compared(out, *arguments):
    result = CliRunner().invoke(main, ["compare", *arguments, "--out", str(out)])
    pyplot.close("all")
    assert result.exit_code == 0, result.output
    assert (out / "figure.png").stat().st_size > 10_000
    return pd.read_csv(out / "table.csv")


def test_compare_reports_what_the_library_gives(tmp_path, penguins):
    table = compared(tmp_path / "out", "penguins", "--width", "64", "--time", "20")
    table = table.set_index("method")
    net = rf.Network.random(64, 2, "tanh", outputs=3, bias=True, centered=True, seed=0)
    for method, dynamic in (("mean field", rf.gradient_flow), ("kernel limit", rf.kernel_flow)):
        run = dynamic(net, penguins[0], 20, test=penguins[1])
        assert table.test_loss[method] == pytest.approx(run["test_loss"][-1], rel=1e-3)
    assert set(pd.read_csv(tmp_path / "out/curves.csv").method) == set(table.index)


def test_compare_sizes_its_work_to_a_large_table(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=4000)
    np.savetxt("large.data", np.c_[rng.normal(size=(4000, 5)) + 2 * np.eye(5)[y], y], "%9.4f")
    words = ["compare", "large.data", "--target", "-1", "--time", "0.5", "--natural-time", "0.2"]
    printed = CliRunner().invoke(main, words).output
    assert "Chosen for 2,800 rows of 5 features: 512 units" in printed
    assert "float32" in printed
    assert "K-FAC" in printed
    table = pd.read_csv("out/table.csv").set_index("method")
    with pytest.warns(UserWarning, match="for classes"):
        data, test = rf.read_table("large.data", -1).split(seed=0, scale=True)
    net = rf.Network.random(512, 5, "tanh", outputs=5, bias=True, centered=True, seed=0)
    for method, dynamic in (("mean field", rf.gradient_flow), ("kernel limit", rf.kernel_flow)):
        run = dynamic(net, data, 0.5, tol=1e-4, test=test, record=2)
        assert table.test_loss[method] == pytest.approx(run["test_loss"][-1], rel=1e-3)


@pytest.mark.parametrize("population", ["teacher", "two-gaussians", "staircase"])
def test_a_sweep_of_alpha_approaches_the_limit(tmp_path, population):
    options = ["--width", "32", "--time", "5", "--dim", "4", "--samples", "40"]
    table = compared(tmp_path / "out", population, *options, "--alpha", "100,1", "--alpha", "1000")
    flow = table[table.method == "mean field"]
    assert flow.alpha.tolist() == [1, 100, 1000]
    assert flow.from_limit.iloc[1] / flow.from_limit.iloc[2] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["penguins", "--alpha", "big"], "--alpha takes numbers"),
        (["penguins", "--alpha", "0"], "--alpha must be positive"),
        (["penguins", "--dim", "5"], "are for a population"),
        (["teacher", "--target", "y"], "no columns to choose"),
    ],
)
def test_compare_names_a_mistake_in_one_line(arguments, message):
    result = CliRunner().invoke(main, ["compare", *arguments])
    assert result.exit_code == 1
    assert message in result.output.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        "double-well",
        "quadratic",
        "polynomial",
        "mixture --dim 2 --cells 48",
        "cosine --coupling 1 --cells 100",
    ],
)
def test_diffuse_runs_three_solvers_that_agree(tmp_path, arguments):
    options = ["--time", "1", "--particles", "100000", "--step", "0.005", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, ["diffuse", *arguments.split(), *options])
    pyplot.close("all")
    assert result.exit_code == 0, result.output
    ends = pd.read_csv(tmp_path / "curves.csv").groupby("method").free_energy.last()
    assert len(ends) == 3
    assert np.ptp(ends) < 0.02
    assert (tmp_path / "figure.png").stat().st_size > 10_000
