import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("repeatable")
# A shell's background job ignores Ctrl-C, and so would the programs that some tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("CAVEAT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data are not here; CAVEAT_TEST_DATA names their folder")
    return folder


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs the command line in this process, and gives its exit status, output and messages."""
    from caveat.cli import main

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["caveat", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    return run_command


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps prepared lattices out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
