"""The names that scripts are written against."""

from inspect import signature

import pytest
from typer.main import get_command

import nroy
from nroy.cli import app

COMMANDS = get_command(app).commands
NOT_METHODS = {"demo", "init", "amalgamate"}
FLAGS = {
    "match": "--budget --waves",
    "design": "--replicates --write",
    "status": "--json",
    "calibrate": "--discrepancy",
    "predict": "-o",
    "export": "-o",
    "trust": "",
}


def test_every_command_on_a_study_is_a_method():
    assert not [name for name in COMMANDS.keys() - NOT_METHODS if not hasattr(nroy.Study, name)]


@pytest.mark.parametrize("name", FLAGS)
def test_a_commands_options_are_its_methods_keywords(name):
    flags = set(FLAGS[name].split())
    assert flags <= {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    keywords = {flag[2:] for flag in flags - {"-o", "--json"}}
    assert keywords <= signature(getattr(nroy.Study, name)).parameters.keys()


def test_the_keys_of_study_toml_are_keywords_of_create():
    study = nroy.Study.create(
        None,
        inputs={
            "beds": {"min": 10, "max": 5000, "integer": True, "label": "Beds", "unit": "beds"},
            "mach": {"min": 0.1, "max": 0.7, "levels": ["high"]},
            "a": {"min": 0, "max": 2, "formerly": "friction"},
            **dict.fromkeys("bcd", (0, 1)),
        },
        levels=[{"name": "low", "formerly": "coarse"}, "high"],
        constraints=[
            {"terms": {"a": 1, "b": -1}, "max": 0},
            {"terms": {"c": 1, "d": 1}, "equals": 1},
            {"python": lambda x: x["a"] < 1},
        ],
        outputs={"cases": {"transform": "auto", "label": "Cases", "unit": "1", "formerly": "n"}},
        curves={"smf": {"x": [8.15, 8.45], "x_label": "mass", "transform": "none"}},
        fields={"speed": {"unit": "m/s"}},
        runs={"missing": [-9999]},
        matching={"compare": "mean"},
        observations={"cases": (1.0, 0.02)},
        simulator={"python": lambda x: {}, "vectorised": True},
        quiet=True,
    )
    assert study.status()["suspects"] == []
    assert len(study.status()["constraints"]) == 3
