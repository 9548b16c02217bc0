"""Minimised implausibility and optical depth, against brute force and geometry."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from nroy.numerics.threads import single_threaded_blas, thread_map
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.report.projections import Cloud, Grid, Projector, gather

CELLS, STEPS = 7, 8  # brute force tries STEPS^2 points in a cell, at 56 depths
TRUTH = np.array([[0.37, 0.58, 0.44]])


@pytest.fixture(autouse=True)
def one_thread():
    with single_threaded_blas():
        yield


def wavy(x):
    """Its region has two pieces."""
    a, b, c = x.T[:3]
    return {"u": np.sin(5 * a) + b * c, "v": (b - 0.4) ** 2 + c * a}


def plane(x):
    a, b, c = x.T
    return {"u": a + b, "v": b - c, "w": a + 2 * c}


def matched(path, simulator, sd, waves=(40,), dimension=3, **sections):
    """A region, and samples of it."""
    names, rng = list("abcdef"[:dimension]), np.random.default_rng(0)
    seen = simulator(np.resize(TRUTH, (1, dimension)))
    observations = pd.DataFrame(
        {"output": list(seen), "value": np.ravel(list(seen.values())), "sd": sd}
    )
    inputs = dict.fromkeys(names, (0, 1))
    study = Study.create(path, inputs, observations=observations, jobs=1, quiet=True, **sections)
    for count in waves:
        x = rng.random((count, dimension))
        study.add(pd.DataFrame(x, columns=names).assign(**simulator(x)))
        study.wave()
    with study.workspace() as workspace:
        return workspace.history.region, workspace.history.explored


def projector_of(region, found, mapper=map):
    seeds = np.vstack([found.points, found.closest])
    return Projector(region, seeds, np.random.default_rng(1), mapper)


def brute_force(implausibility):
    """For each pair, the least in each cell, on a lattice that includes the cells' edges."""
    along = (np.arange(CELLS)[:, None] + np.linspace(0, 1, STEPS)).ravel() / CELLS
    lattice = np.stack(np.meshgrid(along, along, along, indexing="ij"), axis=-1)
    values = implausibility(lattice.reshape(-1, 3)).reshape(lattice.shape[:3])
    return {
        (i, j): values.min(axis=3 - i - j).reshape(CELLS, STEPS, CELLS, STEPS).min(axis=(1, 3))
        for i, j in combinations(range(3), 2)
    }


def assert_agrees(grid, found, expected, cutoff):
    searched = np.ravel([grid.panel(found, across=j, up=i) for i, j in expected])
    lattice = np.ravel(list(expected.values()))
    assert 0.1 < np.mean(lattice <= cutoff) < 0.9
    assert (searched[lattice <= cutoff - 0.05] <= cutoff).all()
    assert (searched[lattice > cutoff + 0.3] > cutoff).all()
    drawn = lattice < 4 * cutoff
    assert (searched - lattice)[drawn].max() < 0.2
    assert np.maximum(searched - lattice, 0)[drawn].mean() < 0.01
    # The search may beat the lattice, but only by what its spacing hides.
    assert (lattice - searched)[drawn].max() < 0.5


@pytest.fixture(scope="module")
def two_waves(tmp_path_factory):
    return matched(tmp_path_factory.mktemp("wavy") / "study", wavy, 0.03, waves=(20, 30))


@pytest.mark.parametrize(("waves", "exact"), [(2, False), (1, False), (2, True)])
def test_minimised_implausibility_equals_a_brute_force_grid(two_waves, waves, exact):
    region, found = two_waves
    region = replace(region, cuts=region.cuts[:waves])

    def largest(points):
        return np.max(
            [
                wave.assess(points, not (exact and wave is region.cuts[-1])).implausibilities
                for wave in region.cuts
            ],
            axis=(0, 1),
        )

    projector = projector_of(region, found)
    grid = Grid.over(projector.space, range(3), CELLS)
    least = projector.minimised(grid, 6 * len(grid), found.points[:0], exact)
    assert_agrees(grid, least, brute_force(largest), 3.0)


@pytest.mark.parametrize("rules", [["maximum", "multivariate"], ["second"]])
def test_joint_rules_break_at_the_same_cutoff_as_the_region(tmp_path, rules):
    region, found = matched(tmp_path / "study", plane, 0.03, (15,), matching={"rules": rules})
    projector = projector_of(region, found)
    grid = Grid.over(projector.space, range(3), CELLS)
    least = projector.minimised(grid, 6 * len(grid), found.points)
    expected = brute_force(lambda x: np.maximum(projector.cutoff + region.excess(x), 0))
    assert_agrees(grid, least, expected, projector.cutoff)


def test_a_region_of_a_millionth_shows_without_any_sample_of_it(tmp_path):
    region, found = matched(tmp_path / "study", plane, 0.0015, (30,))
    assert found.volume < 2e-6
    projector = Projector(region, found.points[:0], np.random.default_rng(0))
    grid = Grid.over(projector.space, range(3), 12)
    least = projector.minimised(grid, 2 * len(grid), found.points[:0])
    holding = grid.best(TRUTH, np.zeros(1)) == 0
    assert holding.sum() == 3
    assert (least[holding] < 1).all()
    assert (least <= 3).sum() <= 12


def test_no_cell_that_holds_a_sample_is_shown_as_ruled_out(tmp_path):
    region, found = matched(tmp_path / "study", wavy, 0.01, (60,), dimension=6)
    projector = projector_of(region, found)
    grid = Grid.over(projector.space, range(6), 12)
    least = projector.minimised(grid, 0, found.points)
    assert np.isfinite(least).all()
    assert (least[grid.best(found.points, np.zeros(len(found.points))) >= 0] <= 3).all()
    assert (least > 3).any()


def test_threads_do_not_change_the_picture(two_waves):
    pictures = []
    for jobs in (1, 3):
        projector = projector_of(*two_waves, thread_map(jobs))
        grid = Grid.over(projector.space, range(3), 16)
        pictures.append(projector.minimised(grid, 1500, two_waves[1].points))
    np.testing.assert_array_equal(*pictures)


def cube(dimension):
    return Space({str(k): Input(min=0, max=1) for k in range(dimension)})


def test_optical_depth_is_the_share_of_the_hidden_inputs_that_survives():
    """Under the surface c = a, with b below a half, the depth behind (a, b) is a or nothing."""
    points = np.random.default_rng(0).random((200_000, 3))
    cloud = Cloud.uniform(points[(points[:, 2] < points[:, 0]) & (points[:, 1] < 0.5)], 0.25)
    grid = Grid.over(cube(3), range(3), 8)
    depth = grid.panel(cloud.depth(grid, grid.areas), across=0, up=1)
    np.testing.assert_allclose(depth[:4], np.tile((np.arange(8) + 0.5) / 8, (4, 1)), atol=0.04)
    assert not depth[4:].any()


def test_a_zoomed_grid_gives_the_same_depth():
    points = np.random.default_rng(0).uniform([0.4, 0.4, 0], [0.41, 0.41, 0.3], (40_000, 3))
    grid = Grid.over(cube(3), [0, 1], 4, np.array([[0.4, 0.41], [0.4, 0.41], [0, 1]]))
    np.testing.assert_allclose(
        Cloud.uniform(points, 0.3e-4).depth(grid, grid.areas), 0.3, rtol=0.06
    )


def test_each_choice_has_a_cell_of_its_own():
    space = Space({"kind": Input(choices=("p", "q", "r")), "x": Input(min=0, max=1)})
    grid = Grid.over(space, [0, 1], 5)
    best = grid.best(np.array([[0.5, 0.1], [0.5, 0.15], [0.9, 1.0]]), np.array([2.0, 1.0, 0.0]))
    panel = grid.panel(best, across=0, up=1)
    assert panel.shape == (5, 3)
    assert (panel[0, 1], panel[4, 2], (panel >= 0).sum()) == (1, 2, 2)


@pytest.mark.parametrize("half_width", [0.016, 0.45])
def test_importance_sampling_measures_a_region_from_points_near_it(half_width):
    rng = np.random.default_rng(0)
    near = 0.5 + half_width * rng.normal(0.3, 0.5, (150, 4))
    cloud = gather(lambda x: (np.abs(x - 0.5) < half_width).all(axis=1), near, 6000, rng)
    assert cloud.volume == pytest.approx((2 * half_width) ** 4, rel=0.15)
    centre = np.average(cloud.points, axis=0, weights=cloud.volumes)
    np.testing.assert_allclose(centre, 0.5, atol=0.15 * half_width)
