"""The server must start quickly, so it stays clear of the slow libraries."""

import subprocess
import sys

SCRIPT = """
import sys
import squadron_gen.cli.commands.lsp, squadron_gen.lsp.server, squadron_gen.project.discovery
from squadron_gen.lsp.vocabulary import models_at
assert "opus" in models_at(("model",))
print(sorted({"prefect", "anthropic", "openai"} & set(sys.modules)))
"""


def test_it_imports_neither_prefect_nor_a_model_client():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert printed == "[]\n"


def test_without_its_extra_the_server_says_what_to_install():
    script = "import sys; sys.modules['pygls'] = None; import squadron_gen.cli as c; c.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "lsp"],
        check=False,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (
        'error: the language server needs the "lsp" extra: pip install "pygls>=3,<4"\n'
    )
