import gzip

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
from click.testing import CliRunner
from matplotlib import pyplot
from rhoflow.cli import main
from scipy.io import wavfile

mpl.use("agg")
SOURCES = np.random.default_rng(0).laplace(size=(3000, 3))
MIXED = (SOURCES @ [[1, 0.5, 0.2], [0.3, 1, -0.4], [-0.2, 0.6, 1]]).round(6)


def unmixed(path, *options):
    result = CliRunner().invoke(
        main, ["unmix", str(path), "--out", str(path.parent / "out"), *options]
    )
    pyplot.close("all")
    return result


def separated(found):
    return rf.ica.amari_index(np.corrcoef(found.T, SOURCES.T)[:3, 3:]) < 0.03


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: frame.to_csv(index=False),
        lambda frame: frame.to_csv(index=False, header=False),
        lambda frame: frame.to_csv(index=False, header=False, sep=" "),
        lambda frame: frame.set_axis(range(3), axis=1).to_csv(),
        lambda frame: (
            "A recording\n\n"
            + frame.assign(seconds=np.arange(3000) / 250, note="ok").to_csv(index=False, sep=";")
        ),
        lambda frame: frame.to_string(),
        lambda frame: frame.to_string(index=False, header=False),
    ],
    ids=["plain", "no header", "spaces", "numbered", "title and time", "aligned", "bare aligned"],
)
def test_a_table_is_separated(tmp_path, saved):
    (path := tmp_path / "in.csv").write_text(saved(pd.DataFrame(MIXED, columns=["=a", "$b$", "c"])))
    result = unmixed(path)
    assert result.exit_code == 0, result.output
    assert separated(pd.read_csv(tmp_path / "out/sources.csv").to_numpy())
    assert (
        not pd.read_csv(tmp_path / "out/mixing.csv").channel.astype(str).str.startswith("=").any()
    )


def test_a_header_of_wavelengths_is_never_a_sample(tmp_path):
    pd.DataFrame(MIXED, columns=[450, 550, 650]).to_csv(path := tmp_path / "in.csv", index=False)
    result = unmixed(path)
    assert (result.exit_code, "--header or --no-header" in result.output) == (1, True)
    assert unmixed(path, "--header").exit_code == 0
    assert separated(pd.read_csv(tmp_path / "out/sources.csv").to_numpy())
    assert pd.read_csv(tmp_path / "out/mixing.csv").channel.tolist() == [450, 550, 650]


@pytest.mark.parametrize("name", ["in.csv.gz", "in.parquet"])
def test_sources_line_up_with_the_rows_of_the_table(name, tmp_path):
    frame = pd.DataFrame(MIXED, columns=["a", "b", "c"], copy=True)
    frame.iloc[5, 1] = frame.iloc[700] = frame.iloc[-1] = np.nan
    if name == "in.parquet":
        frame.to_parquet(tmp_path / name)
    else:
        text = frame.to_csv(index=False).replace("\n", "\n\n", 3)
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert unmixed(tmp_path / name).exit_code == 0
    found = pd.read_csv(tmp_path / "out/sources.csv")
    assert np.flatnonzero(found.isna().all(axis=1)).tolist() == [5, 700, 2999]
    mixing = pd.read_csv(tmp_path / "out/mixing.csv", index_col=0).to_numpy()
    rows = frame.dropna()
    assert np.allclose(found.dropna().to_numpy() @ mixing.T, rows - rows.mean())


def test_a_recording_that_is_mostly_gaps_fails(tmp_path):
    frame = pd.DataFrame(MIXED, columns=["a", "b", "c"])
    frame.assign(b=frame.b[:400]).to_csv(path := tmp_path / "in.csv", index=False)
    result = unmixed(path)
    assert (result.exit_code, "2600 rows with no value for 'b'" in result.output) == (1, True)


def test_a_sound_is_separated(tmp_path):
    wavfile.write(path := tmp_path / "in.WAV", 8000, (MIXED * 2000).astype(np.int16))
    assert unmixed(path).exit_code == 0
    rate, found = wavfile.read(tmp_path / "out/sources.wav")
    assert (rate, separated(found), abs(found).max() < 1) == (8000, True, True)


def test_a_mistake_is_one_line(tmp_path):
    wavfile.write(mono := tmp_path / "mono.wav", 8000, MIXED[:, 0])
    (broken := tmp_path / "broken.wav").write_text("RIFF")
    for path, message in ((mono, "one channel"), (broken, "not a WAV file")):
        result = unmixed(path)
        assert (result.exit_code, message in result.output) == (1, True)


@pytest.mark.parametrize(("flat", "peaked"), [(20, 20), (40, 0), (3, 60)])
def test_many_sources_find_their_own_kinds(flat, peaked, rng):
    A = rng.normal(size=(flat + peaked,) * 2)
    found = rf.ica.unmix(
        np.c_[rng.uniform(-1, 1, (10_000, flat)), rng.laplace(size=(10_000, peaked))] @ A.T, seed=0
    )
    assert (found.converged, found.peaked.sum()) == (True, peaked)
    assert rf.ica.amari_index(found.unmixing @ A) < 0.02


def test_two_hundred_channels_do_not_overflow(rng):
    A = rng.normal(size=(200, 200))
    found = rf.ica.unmix(1e12 * rng.laplace(size=(12_000, 200)) @ A.T, seed=0)
    assert found.converged
    assert rf.ica.amari_index(found.unmixing @ A) < 0.02
