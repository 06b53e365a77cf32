import os
import signal

import pytest

pytest.register_assert_rewrite("support", "recording", "endings", "heap_support")

# A sanitizer's finding must not pass for one of Sonde's own exit statuses.
os.environ["ASAN_OPTIONS"] = "exitcode=99"
os.environ["UBSAN_OPTIONS"] = "exitcode=99:print_stacktrace=1"
os.environ.pop("DEBUGINFOD_URLS", None)
os.environ.pop("SONDE_CACHE_MAX_MB", None)
# A script's background job ignores these, and so would all that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True, scope="session")
def with_scratch_cache(tmp_path_factory):
    """XDG_CACHE_HOME stays as it is, since the guests are there."""
    os.environ["SONDE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    from support import compile_program
    return compile_program(tmp_path_factory.mktemp("scenes") / "scenes", "scenes.c")


@pytest.fixture(scope="session")
def allocations(tmp_path_factory):
    from support import compile_program
    return compile_program(tmp_path_factory.mktemp("heap") / "allocations", "allocations.c")
