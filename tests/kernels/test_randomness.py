import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from scipy import stats


def rows_drawn(rows, steps, *, width=1, **options):
    """With x = eᵢ and the correlation loss, each step adds 1 to the wᵢ of its row."""
    net = rf.Network(np.ones(width), np.zeros((width, rows)), activation="linear", trainable=["w"])
    data = rf.Dataset(np.eye(rows), np.ones(rows), loss="correlation")
    run = rf.sgd(
        net, data, steps, step=1, record=steps + 1, observe={"w": lambda n: n.w[0]}, **options
    )
    return np.diff(run["w"], axis=0).argmax(axis=1)


def threefry(counter, key):
    """Threefry-4x32-20, from its definition."""
    rotations = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]
    keys = [*key, 0x1BD11BDA ^ key[0] ^ key[1] ^ key[2] ^ key[3]]
    x = [(c + k) % 2**32 for c, k in zip(counter, key, strict=True)]
    for turn in range(20):
        for i, by in zip((0, 2), rotations[turn % 8], strict=True):
            x[i] = (x[i] + x[i + 1]) % 2**32
            x[i + 1] = (x[i + 1] << by | x[i + 1] >> (32 - by)) % 2**32 ^ x[i]
        x[1], x[3] = x[3], x[1]
        if turn % 4 == 3:
            s = turn // 4 + 1
            x = [(x[i] + keys[(s + i) % 5] + (s if i == 3 else 0)) % 2**32 for i in range(4)]
    return x


def test_random_rows_are_threefry_on_every_instruction_set():
    assert threefry([0] * 4, [0] * 4) == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]
    words = [w for k in range(64) for w in threefry([k % 32, 0, k // 32, 0], [7, 5, 1, 0])]
    expected = [
        (low | high << 32) * 11 >> 64 for low, high in zip(words[::2], words[1::2], strict=True)
    ]
    assert rows_drawn(11, 128, seed=5 * 2**32 + 7).tolist() == expected


@pytest.mark.parametrize("rows", [1, 2, 16, 17, 100])
def test_shuffle_visits_each_row_once_an_epoch(rows):
    epochs = rows_drawn(rows, 5 * rows, order="shuffle", seed=0).reshape(5, rows)
    assert (np.sort(epochs) == np.arange(rows)).all()
    assert rows < 16 or len(np.unique(epochs, axis=0)) == 5


def test_shuffles_are_uniform_over_permutations():
    epochs = rows_drawn(4, 4 * 2400, order="shuffle", seed=0).reshape(-1, 4)
    counts = np.unique(epochs, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("order", ["random", "shuffle"])
def test_samples_depend_on_the_seed_and_not_on_the_width_or_the_optimizer(order):
    drawn = rows_drawn(9, 100, order=order, seed=3)
    assert (rows_drawn(9, 100, order=order, seed=3, width=300) == drawn).all()
    assert (rows_drawn(9, 100, order=order, seed=3, optimizer=rf.Momentum(0)) == drawn).all()
    assert (rows_drawn(9, 100, order=order, seed=4) != drawn).any()


def free_particles(width, dim, dtype=np.float64):
    """At x = 0, ReLU feels no force."""
    net = rf.Network(np.zeros(width), np.zeros((width, dim), dtype))
    return net, rf.Dataset(np.zeros((1, dim)), [0.0])


def test_noise_is_normal_and_independent(dtype):
    run = rf.sgd(*free_particles(100_000, 9, dtype), 2, step=1, temperature=0.5, seed=0, keep=True)
    noise = np.hstack([run.states[1].theta, run.final.theta - run.states[1].theta]).astype(float)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert (
        stats.binomtest(int((abs(noise) > 4).sum()), noise.size, 2 * stats.norm.sf(4)).pvalue > 1e-3
    )
    beside = np.hstack([noise[1:], noise[:-1]])  # components, steps and neighbouring particles
    for values in (beside, beside**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(40)).max() < 4.5 / np.sqrt(len(values))


def test_noise_depends_on_the_particle_and_not_on_the_width_or_the_precision():
    narrow, wide = (
        rf.sgd(*free_particles(width, 5, dtype), 1, step=0.1, temperature=1, seed=0).final.theta
        for width, dtype in ((7, np.float32), (100, np.float64))
    )
    np.testing.assert_allclose(narrow, wide[:7], atol=1e-4)


def test_noise_follows_temperature_schedule_and_rates():
    options = {"temperature": lambda t: t, "schedule": lambda t: 2 + 0 * t, "rates": {"a": 4.0}}
    end = rf.sgd(*free_particles(40_000, 1), 1, step=0.1, seed=0, **options).final
    variance = 2 * 2 * 0.1 * np.arange(10).sum() / 10
    assert end.theta.var(axis=0) == pytest.approx([4 * variance, variance], rel=0.03)


def test_stationary_variance_is_eulers():
    end = rf.sgd(*free_particles(50_000, 7), 10, step=0.1, temperature=0.25, weight_decay=1, seed=0)
    assert end.final.theta.var() == pytest.approx(0.25 / (1 - 0.1 / 2), rel=0.008)


def test_a_drawn_seed_repeats_the_run():
    net, data = problem()
    first, second = (rf.sgd(net, data, 1, step=0.1, temperature=0.1) for _ in range(2))
    again = rf.sgd(net, data, 1, step=0.1, temperature=0.1, seed=first.seed)
    assert first.seed != second.seed
    np.testing.assert_array_equal(again.final.theta, first.final.theta)
