"""What every table of study.toml has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """An immutable table of study.toml that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # Most are only ever read as parts of another.
    )
