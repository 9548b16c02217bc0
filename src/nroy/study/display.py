"""A study's status and a wave's result, as dicts that print as short tables."""

from html import escape
from typing import Any, Self

import pandas as pd

from nroy.matching.wave import Summary
from nroy.problem.settings import UNNAMED
from nroy.study.verbs.status import public
from nroy.study.wording import count_by_level, describe_conflict, share_of


class _Shown(dict[str, Any]):
    """Its keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def _parts(self) -> list[str | pd.DataFrame]:
        raise NotImplementedError

    def __repr__(self) -> str:
        parts = self._parts()
        return "\n".join(
            p if isinstance(p, str) else f"\n{p.to_string(index=False)}\n" for p in parts
        )

    def _repr_html_(self) -> str:
        parts = self._parts()
        return "".join(
            f"<p>{escape(p)}</p>" if isinstance(p, str) else p.to_html(index=False) for p in parts
        )


class WaveResult(_Shown):
    @classmethod
    def of(cls, summary: Summary) -> Self:
        return cls(public(summary))

    def _parts(self) -> list[str | pd.DataFrame]:
        return [_waves([self]), *_remarks(self)]


class Status(_Shown):
    @property
    def variance_budget(self) -> pd.DataFrame:
        """The last wave's variance from each source, for each observation, over the region."""
        budget = self["waves"][-1]["budget"] if self["waves"] else {}
        return (
            pd.DataFrame.from_dict(budget, orient="index").rename_axis("observation").reset_index()
        )

    def _parts(self) -> list[str | pd.DataFrame]:
        counts = {"" if name == UNNAMED else name: n for name, n in self["runs"].items()}
        others = [f"{self[k]:,} {k}" for k in ("failed", "pending", "withdrawn") if self[k]]
        cost = [] if self["cost"] is None else [f"cost {self['cost']:,.6g}"]
        left = share_of(self["volume"], self["volume_se"], bool(self["constraints"]))
        left = left if self["volume"] else "nothing"
        parts: list[str | pd.DataFrame] = [
            f"Verdict: {self['verdict']}. Left: {left}.",
            ", ".join([f"{count_by_level(counts)} done", *others, *cost]) + ".",
        ]
        if self["waves"]:
            parts += [_waves(self["waves"]), *_remarks(self["waves"][-1])]
        parts += [f"Stale, {change}." for change in self["stale"][:8]]
        said = " ".join(self["waves"][-1]["notes"]) if self["waves"] else ""
        suspects = (one for one in self["suspects"][:8] if f"run {one['run']}:" not in said)
        parts += [f"Run {one['run']} is suspect: {one['reason']}" for one in suspects]
        if drawn := self["acceptable"]:
            parts.append(f"{drawn['matched']} of {drawn['runs']} acceptable runs did match.")
        return [*parts, *filter(None, [self["more_runs"]]), f"Next: {self['next']}"]


def _waves(waves: list[Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "wave": wave["number"],
            "fitted to": count_by_level(wave["runs"]),
            "observations": len(wave["observations"]),
            "volume left": f"{wave['volume']:.3g}",
            "best cutter": max(wave["cuts"], key=wave["cuts"].get)
            if any(wave["cuts"].values())
            else "",
            "verdict": wave["verdict"],
        }
        for wave in waves
    )


def _remarks(wave: Any) -> list[str]:
    aside = [f"Set aside {name}: {reason}." for name, reason in wave["set_aside"].items()]
    return [*describe_conflict(wave["conflict"]), *aside[:8], *wave["notes"]]
