"""The files that a simulator consists of, and their content without its comments."""

import ast
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from pygments.lexers import find_lexer_class_for_filename  # type: ignore[import-untyped]
from pygments.token import Comment  # type: ignore[import-untyped]

from nroy.runners.functions import file_hash
from nroy.tables.delimited import decoded

_LAUNCHERS = re.compile(
    r"(python|pypy|Rscript|R|julia|perl|matlab|octave|java|node|(ba|z|da|t?c)?sh|env|mpirun"
    r"|mpiexec|srun|aprun|singularity|apptainer|docker|conda|uv)[\d.]*"
)
_SOURCES = re.compile(r"\.(py|sh|r|jl|pl|m|js|jar|ya?ml|toml|ini|cfg|conf|nml|xml)", re.IGNORECASE)
_COMMENT = re.compile(r"(?m)(^|[ \t])(#(?!define|include|if|else|endif|!)|! ).*|^[ \t]*(%|;|//) .*")
_LONGEST_SOURCE = 2_000_000


def command_files(command: Sequence[str], study: Path) -> Iterator[Path]:
    """The program, unless it only launches another, and the scripts and settings that it is given.

    Other files are left out, since the command may write to them.
    """
    words = [word.replace("{study}", str(study)) for word in command]
    if not _LAUNCHERS.fullmatch(Path(words[0]).name) and (program := shutil.which(words[0])):
        yield Path(program)
    for before, word in zip(words, words[1:], strict=False):  # noqa: RUF007
        path = Path(word.rpartition("=")[2])
        if before == "-m":
            yield from module_file(word, [study, *map(Path, sys.path)])
        elif path.is_absolute() and os.path.isfile(path):  # noqa: PTH113
            yield from [path] if _SOURCES.fullmatch(path.suffix) or os.access(path, os.X_OK) else []


def module_file(module: str, roots: Sequence[Path]) -> list[Path]:
    """The file of a module, if one of `roots` has it. Nothing is imported."""
    places = (root.joinpath(*module.split(".")) for root in roots)
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return [file for file in files if os.path.isfile(file)][:1]  # noqa: PTH113


def with_neighbours(files: Sequence[Path]) -> list[Path]:
    """With the modules that Python files import from their own folders, or from below them."""
    found = list(dict.fromkeys(files))
    for file in found:
        if file.suffix == ".py" and not file.parent.name.endswith("-packages"):
            found += {one for one in _imported(file) if one not in found}
    return found


def _imported(file: Path) -> Iterator[Path]:
    package = next((one for one in file.parents if not (one / "__init__.py").exists()), file.parent)
    for node in ast.walk(_syntax(file) or ast.Pass()):
        roots, modules = [file.parent, package], []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            roots = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            modules = [node.module or "", *(f"{node.module or ''}.{a.name}" for a in node.names)]
        for module in modules:
            yield from (
                one for one in module_file(module, roots) if one.is_relative_to(file.parent)
            )


def _syntax(file: Path) -> ast.AST | None:
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read_bytes())
    return None


def content_digest(file: Path) -> str:
    """The same whatever its comments, blank lines and line endings. Empty if it cannot be read."""
    if not (raw := file_hash(file)) or file.stat().st_size > _LONGEST_SOURCE:
        return raw[:16]
    if not (content := file.read_bytes()) or b"\0" in content:
        return raw[:16]
    tree = _syntax(file) if file.suffix == ".py" else None
    meaning = repr(_outline(tree)) if tree else _without_comments(file.name, decoded(content))
    return sha256(meaning.encode(errors="backslashreplace")).hexdigest()[:16]


def _outline(node: Any) -> Any:
    """Without docstrings, or the empty fields by which releases of Python differ."""
    if isinstance(node, list):
        return [_outline(one) for one in node if not _is_remark(one)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(key, _outline(value)) for key, value in ast.iter_fields(node)]
    return type(node).__name__, [(key, value) for key, value in fields if value not in (None, [])]


def _is_remark(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _without_comments(name: str, text: str) -> str:
    """By the language that the file's name shows. In any other, by the usual marks."""
    text = "\n".join(re.sub(r"(?s)\{# .*?#\}", "", text).splitlines())  # a template's own
    lexer = find_lexer_class_for_filename(name.removesuffix(".j2").removesuffix(".jinja"), text)
    if lexer is None or lexer.name == "Text only":
        text = _COMMENT.sub("", text)
    else:
        meant = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
        tokens = lexer().get_tokens(text)
        kept = (
            w if kind not in Comment or kind in meant else "\n" * w.count("\n")
            for kind, w in tokens
        )
        text = "".join(kept)
    return "\n".join(filter(None, map(str.rstrip, text.splitlines())))
