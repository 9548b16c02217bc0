"""What every test shares."""

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--reseed",
        type=int,
        help="Change every seed, to find the tests that pass by luck of theirs.",
    )


def pytest_configure(config):
    if (shift := config.getoption("--reseed")) is None:
        return
    usual = np.random.default_rng

    def shifted(seed=None):
        return usual(
            [shift, *np.ravel(seed)] if isinstance(seed, int | np.integer | list) else seed
        )

    np.random.default_rng = shifted


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Trust in the tests' studies is recorded here, and not in the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
        yield folder
