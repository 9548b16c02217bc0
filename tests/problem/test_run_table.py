import numpy as np

from nroy.problem.run_table import RunTable


def test_a_run_that_one_cut_did_without_has_its_outputs_again_for_the_next():
    y = np.arange(5.0)[:, None]
    runs = RunTable(np.array([*"abcde"]), np.zeros(5, int), y / 5, y, y * np.nan, ("y",))
    second = runs.named([*"cab"]).showing(runs.named([*"da"]))
    np.testing.assert_array_equal(second.column("y"), [np.nan, 0, np.nan, 3])
    third = second.showing(runs)
    assert third.ids.tolist() == [*"cabde"]
    np.testing.assert_array_equal(third.column("y"), [2, 0, 1, 3, 4])
