"""Print the diffusion solvers' costs that have no peer."""

from functools import partial

from rhoflow import diffusion as df

from .limits import peak_megabytes, seconds

WELL = df.Energy(df.DoubleWell())


def box(cells: int, dim: int) -> df.Grid:
    return df.Grid([(-4, 4)] * dim, cells)


def main() -> None:
    print("| Work (double well, τ = 1) | Cost |\n|---|---|")
    for cells, dim in ((1000, 1), (256, 2)):
        grid = box(cells, dim)
        for h in (0.01, 0.1, 0.5):
            run = partial(df.jko, WELL, grid, grid.gaussian(1, 0.5), step=h, record=2)
            first = seconds(partial(run, h), repeat=3)
            each = seconds(partial(run, 10 * h), repeat=3) / 10
            print(
                f"| jko, {cells}{'²' * (dim - 1)} cells, step {h}: one; each of ten | "
                f"{first * 1e3:.3g}; {each * 1e3:.3g} ms |",
                flush=True,
            )

    grid, attracting = box(256, 2), df.Energy(df.DoubleWell(), df.Gaussian(-1.0))
    start = grid.gaussian(1, 0.5)
    for name, work in {
        "fokker_planck to t=1, 21 records": partial(df.fokker_planck, WELL, grid, start, 1),
        "the same with a Gaussian interaction": partial(
            df.fokker_planck, attracting, grid, start, 1
        ),
        "stationary, with that interaction": partial(df.stationary, attracting, grid),
        "spectral_gap": partial(df.spectral_gap, WELL, grid),
        "wasserstein": partial(df.wasserstein, grid, start, df.stationary(WELL, grid)),
    }.items():
        print(f"| 256² cells: {name} | {seconds(work, repeat=1):.2f} s |", flush=True)

    for name, interaction, t in (
        ("", "None", 0.2),
        (", with an interaction", "df.Gaussian()", 0.002),
    ):
        run = (
            f"df.fokker_planck(df.Energy(df.DoubleWell(), {interaction}), g, g.gaussian(1, 0.5), "
            f"{t})"
        )
        peak = peak_megabytes(f"from bench.diffusion import *; g = box(128, 3); {run}")
        print(f"| fokker_planck, 128³ cells{name}: peak memory | {peak:.0f} MB |")


if __name__ == "__main__":
    main()
