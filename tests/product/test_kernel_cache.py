import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

CALLEE = "from geoengine.jit import inlined\n@inlined\ndef inner(x): return x + {}"
CALLER = """
from geoengine.callee import inner
from geoengine.jit import kernel
@kernel
def outer(x): return inner(x)
"""


@pytest.fixture
def package(tmp_path):
    """A package that has one kernel, whose callee is in another file."""
    folder = tmp_path / "geoengine"
    (folder / "jit").mkdir(parents=True)
    for name in ("jit/__init__.py", "jit/cache.py", "jit/compiler.py"):
        shutil.copy(ROOT / "geoengine" / name, folder / name)
    (folder / "__init__.py").touch()
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def call(package, home):
    """Return the kernel's answer, and whether the run said that it was compiling."""
    own = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", "from geoengine.caller import outer; print(outer(1))"],
        cwd=package.parent,
        env=own | {"HOME": str(home), "XDG_CACHE_HOME": str(home)},
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout), "Compiling" in done.stderr


def test_a_kernel_compiles_once_and_again_when_its_callee_changes(package, tmp_path):
    assert [call(package, tmp_path), call(package, tmp_path)] == [(2, True), (2, False)]
    (package / "callee.py").write_text(CALLEE.format(5))
    assert call(package, tmp_path) == (6, True)


def test_a_read_only_install_caches_in_the_home_or_else_runs_without(package, tmp_path):
    blocked = package / "__pycache__"
    blocked.touch()  # unlike permissions, this stops root too
    assert [call(package, tmp_path), call(package, tmp_path)] == [(2, True), (2, False)]
    assert call(package, blocked) == (2, True)
