import pytest

from scorefuse import InputError
from scorefuse.base.files import atomic_output, check_output, write_text


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises((KeyboardInterrupt, InputError)), atomic_output(target) as scratch:
        scratch.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_two_writers_at_once_leave_one_whole_file(tmp_path):
    with atomic_output(tmp_path / "out") as first, atomic_output(tmp_path / "out") as second:
        first.write_text("first")
        second.write_text("second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "out").touch(mode=0o600)
    write_text(tmp_path / "out", "new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_an_output_under_any_name(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for output, source in (("link.csv", "in.csv"), ("new.csv", ".")):
        with pytest.raises(InputError, match="input"):
            check_output(tmp_path / output, [tmp_path / source])
