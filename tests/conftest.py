import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import specklekit as sk

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips one of its checks
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests share the cores already
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C, and so would its children
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SPECKLEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"needs {name} in the folder that SPECKLEKIT_DATA names")
        return folder / name

    return find


@pytest.fixture(scope="session")
def text8(shared_data):
    return sk.read_corpus(shared_data("text8/text8_prefix.txt"))


@pytest.fixture(scope="session")
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"needs the program {name} on PATH")

    return find


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a folder of its own."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "specklekit", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
