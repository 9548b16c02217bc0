"""The migration from format 1, whose runs, summaries and results need none.

A wave in format 1 holds one cut, and the region is all the cuts so far. It is turned into a record
of format 2 as it is read, and its files are never rewritten. So reading writes nothing, and the one
change to the folder is to the number in study.toml, before the first wave in format 2 is stored.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from nroy.study.storage.statement import read_text
from nroy.study.storage.stores import SETTINGS, Store

STRUCTURE = "structure.json"
_MARGIN, _WELL_TESTED = 1.5, 100  # which format 1 did not store
_NUMBER = re.compile(r"""^(\s*["']?format["']?\s*=\s*)1\b""", re.MULTILINE)


def mark_as_format_2(store: Store) -> None:
    """So that an older release refuses the study, and does not take it for a damaged one."""
    text = read_text(store)
    if (marked := _NUMBER.sub(r"\g<1>2", text, count=1)) != text:
        store.write(SETTINGS, marked.encode())


def as_format_2(waves: Sequence[Any], summaries: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """The region after the last of `waves`, each as unpacked, with the outputs that it set aside.

    A wave could correct an earlier one by widening it. The waves between the two then judged only
    what the earlier one had passed before it was widened.
    """
    emulators: list[dict[str, Any]] = []
    cuts: list[dict[str, Any]] = []
    region: list[int] = []

    def revise(position: int, **changes: Any) -> None:
        cuts.append(cuts[region[position]] | changes)
        region[position] = len(cuts) - 1

    for (stored, _), set_aside in zip(waves, summaries, strict=True):
        wave = stored["fields"]
        for number, factors in sorted(wave["corrections"].items()):
            before = region[number - 1]
            variances = cuts[before]["variances"][0].items()
            revise(
                number - 1,
                variances=[{k: v | {"correction": factors.get(k, 1.0)} for k, v in variances}],
            )
            for later in range(number, len(region)):
                revise(later, within=[*cuts[region[later]]["within"], before])
        region.append(len(cuts))
        cuts.append(_cut(wave, set_aside) | {"emulator": len(emulators), "within": []})
        emulators.append(_emulator(wave, set_aside))
    sample = waves[-1][1]["fields"]
    return {"emulators": emulators, "cuts": cuts, "region": region, "sample": sample}


def _cut(wave: Mapping[str, Any], set_aside: Mapping[str, str]) -> dict[str, Any]:
    target = wave["target"]["fields"]
    observations = target["observations"]["fields"]
    quantities = [
        [q["fields"]["output"], q["fields"]["controls"]] for q in observations["quantities"]
    ]
    variances = {
        name: {
            "margin": _margin(wave["emulators"][name]["fields"], wave["level"]),
            "factor": factor,
            "floor": wave["floor"][name],
            "ceiling": wave["ceiling"][name],
            "envelope": wave.get("envelopes", {}).get(name),
            "correction": 1.0,
        }
        for name, factor in wave["caution"].items()
    }
    return {key: wave[key] for key in ("level", "runs", "correlation", "order", "screened")} | {
        "set_aside": set_aside,
        "tangents": False,
        "observations": observations | {"quantities": quantities},
        "target": target,
        "cutoffs": wave["rules"]["fields"]["cutoffs"],
        "variances": [variances],
        "gaps": wave["explored"]["fields"]["gaps"],
    }


def _stages(emulator: Mapping[str, Any]) -> list[dict[str, Any]]:
    stages = [emulator["top"]["fields"]]
    while stages[0]["below"]:
        stages.insert(0, stages[0]["below"]["fields"])
    return stages


def _margin(emulator: Mapping[str, Any], level: int) -> float:
    stage = _stages(emulator)[level - emulator["cheapest"]]
    tested = int(stage["validation"]["fields"]["checked"].sum()) if stage["validation"] else 0
    margin = 1 + (_MARGIN - 1) * _WELL_TESTED / max(tested, _WELL_TESTED)
    return float(max(stage["tail"], margin) / stage["tail"])


def _emulator(wave: Mapping[str, Any], set_aside: Mapping[str, str]) -> dict[str, Any]:
    fits = wave["emulators"] | wave["rejected"]
    fit = {
        "outputs": {name: _output(one["fields"]) for name, one in fits.items()},
        "unfitted": {name: reason for name, reason in set_aside.items() if name not in fits},
        "run_count": len(wave["runs"]),
    }
    return {"kind": "separate", "fit": fit}


def _output(emulator: Mapping[str, Any]) -> dict[str, Any]:
    scaling = emulator["scaling"]["fields"]
    features = {"centre": scaling["x_centre"], "stretch": scaling["x_stretch"]}
    return {
        "features": features | {"edges": scaling.get("edges")},
        "scaling": scaling,
        "transform": {"kind": emulator["transform_name"], "unit": 1.0},
        "cheapest": emulator["cheapest"],
        "inputs": emulator["inputs"],
        "unidentified": None,
        "levels": [_level(stage) for stage in _stages(emulator)],
    }


def _level(stage: dict[str, Any]) -> dict[str, Any]:
    kernel = stage["kernel"]["fields"]
    family, shape = ("power", kernel["power"]) if kernel["power"] else ("matern", 2.5)
    return stage | {
        "kernel": kernel | {"family": family, "shape": shape},
        "inactive": stage["inactive"]["fields"],
        "stochastic": stage["stochastic"]["fields"],
        "validation": stage["validation"] and stage["validation"]["fields"],
    }
