import errno
import os
import stat

import pytest

from surefit.io.atomic import write_atomically


@pytest.fixture
def existing(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    return path


def test_a_new_file_has_the_usual_permissions(existing):
    write_atomically(existing.with_name("new"), b"new")
    assert existing.with_name("new").stat().st_mode == existing.stat().st_mode


def test_a_replaced_file_keeps_its_permissions_and_links(existing):
    existing.chmod(0o640)
    link = existing.with_name("link")
    link.symlink_to(existing)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert existing.read_bytes() == b"new"
    assert stat.S_IMODE(existing.stat().st_mode) == 0o640


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_write_leaves_only_the_old_file(existing, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        write_atomically(existing, b"new")
    assert list(existing.parent.iterdir()) == [existing]
    assert existing.read_bytes() == b"old"


def test_an_error_names_the_path_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.surefit"):
        write_atomically(tmp_path / "absent" / "model.surefit", b"new")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()
