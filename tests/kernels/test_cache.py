"""The kernel cache, seen from fresh processes that use a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import clearfit

PROBE = """
from clearfit.kernels.compile import kernel, routine
from clearfit.maths.activations import LeakyReLU

@routine
def leak(z):
    return LeakyReLU(2.0, 0.5).value(z)

@kernel
def probe(z):
    return leak(z)
"""
SCRIPT = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(name)s")
from clearfit.kernels.probe import probe
print(probe(-4.0))
"""


@pytest.fixture
def start(tmp_path):
    package = shutil.copytree(Path(clearfit.__file__).parent, tmp_path / "clearfit")
    (package / "kernels" / "probe.py").write_text(PROBE)

    def start(cache=tmp_path / "cache"):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "CLEARFIT_CACHE_DIR": str(cache)}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def outcome(process):
    """Whether the process compiled anything, and what it computed."""
    *logged, result = process.communicate()[0].split()
    return "clearfit.compile" in logged, float(result)


def test_kernels_compile_once_and_again_after_a_change_or_damage(start, tmp_path):
    assert [outcome(process)[1] for process in [start(), start()]] == [-2, -2]
    assert outcome(start()) == (False, -2)
    formulas = tmp_path / "clearfit" / "maths" / "activations.py"
    source = formulas.read_text("utf-8")
    formulas.write_text(source.replace("z * self.gradient(z)", "3 * z * self.gradient(z)"), "utf-8")
    assert outcome(start()) == (True, -6)
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert outcome(start()) == (True, -6)


def test_a_cache_that_cannot_be_written_does_no_harm(start, tmp_path):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache")) == (True, -2)
