"""The server must start quickly, so it stays clear of the slow libraries."""

import subprocess
import sys

SCRIPT = """
import sys
import squadron_gen.cli.commands.lsp, squadron_gen.project.discovery
from squadron_gen.lsp.vocabulary import models_at
assert "opus" in models_at(("model",))
print(sorted({"prefect", "anthropic", "openai"} & set(sys.modules)))
"""


def test_it_imports_neither_prefect_nor_a_model_client():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert printed == "[]\n"
