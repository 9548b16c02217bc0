import os
import subprocess
import sys

HEAD = "from nroy.numerics.compiling import compiled\n"


def test_an_edit_to_a_compiled_function_reaches_its_callers_in_other_files(tmp_path):
    (tmp_path / "outer.py").write_text(
        f"{HEAD}from inner import value\n@compiled\ndef twice():\n    return 2 * value()\n"
    )

    def result(value):
        (tmp_path / "inner.py").write_text(f"{HEAD}@compiled\ndef value():\n    return {value}\n")
        call = [sys.executable, "-c", "import outer; print(outer.twice())"]
        clean = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        return int(subprocess.check_output(call, cwd=tmp_path, env=clean))

    assert result(1) == 2
    assert list(tmp_path.glob("__pycache__/outer.*.nbi"))
    assert result(20) == 40
