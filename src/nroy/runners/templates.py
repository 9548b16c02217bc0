"""Fills in users' parameter files and job scripts."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import SandboxedEnvironment

from nroy.errors import InputError


class Template:
    """A user's Jinja file, in which an unknown name is an error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        environment = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
        try:
            parsed = environment.parse(path.read_text(encoding="utf-8-sig"))
            self.names = meta.find_undeclared_variables(parsed)
            self._template = environment.from_string(parsed)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"The template {path} cannot be read: {error}. Check its path and encoding."
            ) from None
        except TemplateSyntaxError as error:
            raise InputError(
                f"{path.name}, line {error.lineno}: {error.message}. Write values as {{{{ x }}}}."
            ) from None

    def fill(self, values: Mapping[str, object]) -> str:
        """The template's text, with `values` in their places."""
        try:
            return self._template.render(values)
        except Exception as error:  # The template's own expressions may raise anything.
            raise InputError(
                f"{self.path.name} cannot be filled: {error}. It may use: {', '.join(values)}."
            ) from None
