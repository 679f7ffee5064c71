import os
import stat

import pytest

from caveat.errors import CaveatError
from caveat.io.files import check_output, whole_file


def write(path, text, then=None):
    with whole_file(path) as temporary:
        temporary.write_text(text)
        if then:
            raise then


def test_the_file_appears_only_when_whole(tmp_path):
    target = tmp_path / "out.csv"
    with whole_file(target) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix, target.exists()) == (tmp_path, ".csv", False)
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(failure):
        write(target, "new", then=failure)
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(CaveatError, match=r"out\.csv: No space"):
        write(tmp_path / "out.csv", "new", then=OSError(28, "No space left on device"))


def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    ordinary, target = tmp_path / "ordinary", tmp_path / "out"
    ordinary.write_text("")
    write(target, "")
    assert target.stat().st_mode == ordinary.stat().st_mode
    target.chmod(0o600)
    write(target, "")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_link_is_written_through(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("real")
    write(link, "new")
    assert link.is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with whole_file(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_bad_outputs_are_refused(tmp_path):
    source, link = tmp_path / "runs.csv", tmp_path / "link.csv"
    source.write_text("")
    link.symlink_to(source)
    check_output(tmp_path / "new.csv", source, None)
    with pytest.raises(CaveatError, match="overwrite an input"):
        check_output(link, source)
    with pytest.raises(CaveatError, match="got the folder"):
        check_output(tmp_path)
    with pytest.raises(CaveatError, match="must exist"):
        write(tmp_path / "absent" / "out.csv", "")


@pytest.mark.parametrize("locked", ["", "out.csv"])
def test_a_read_only_folder_or_file_is_refused_before_the_work(tmp_path, monkeypatch, locked):
    (tmp_path / "out.csv").write_text("old")
    # Permissions do not bind root, who may be running this.
    monkeypatch.setattr(os, "access", lambda path, _: not os.path.samefile(path, tmp_path / locked))
    with pytest.raises(CaveatError, match="read-only"):
        check_output(tmp_path / "out.csv")
