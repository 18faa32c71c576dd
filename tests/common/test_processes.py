"""What a program's output comes to, however it is trimmed and decoded."""

import os

import pytest

from squadron_gen.common.processes import run_process
from squadron_gen.runtime.task.shell import printed


def printing(data, folder, **options):
    (folder / "data").write_bytes(data)
    return run_process(
        ["cat", "data"], cwd=folder, env=os.environ, timeout=60, **options
    )


@pytest.mark.parametrize(
    ("data", "is_lossy"),
    [
        ("plain é 🎉".encode(), False),
        ("\ufffd as it was printed".encode(), False),
        ("\ufffd".encode() + b"\xff", True),
        (b"\xef\xbf" + "\ufffd".encode(), True),
        (b"cut short \xe2\x82\n", True),
    ],
)
def test_only_a_replaced_byte_makes_output_lossy(tmp_path, data, is_lossy):
    assert printing(data, tmp_path).is_lossy is is_lossy
    assert printing(data, tmp_path, trims=True).is_lossy is is_lossy


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b" \n\t",
        b"a",
        b"\n  a b \r\n",
        b" \x1f a \x1c\n",
        " \xa0 \u2028\n".encode(),
        "\n\u3000 🎉 \x85\n".encode(),
        b" \x82 cut short \xe2\x82\n",
    ],
)
def test_trimming_the_bytes_gives_the_result_of_trimming_the_text(tmp_path, data):
    text = data.decode(errors="replace")
    done = printing(data, tmp_path, trims=True)
    result = printed(done.stdout, "", done.margins)
    assert result == printed(text, "")
    assert (result.stdout, result.raw_stdout) == (text.strip(), text)
    assert done.stdout == data.strip().decode(errors="replace")
