"""Files from which Prefect takes settings, when it cannot read them."""

import pytest

HALF_MERGED = b'[project]\n<<<<<<< HEAD\nversion = "1"\n=======\n>>>>>>> other\n'
LATIN_1 = "# caf\u00e9\nTOKEN=abcdefgh\n".encode("latin-1")


def warnings(done):
    return [line for line in done.stderr.splitlines() if "are not taken" in line]


def test_commands_work_beside_them_and_say_so_once(project):
    (project / "pyproject.toml").write_bytes(HALF_MERGED)
    (project / ".env").write_bytes(LATIN_1)
    project.write("""
name: main
secrets: [TOKEN]
steps: [{id: ask, gate: Go?}, {id: use, run: 'printf %s "$TOKEN" | wc -c'}]
""")
    # Prefect first reads them as it is imported, which a forked command has behind it.
    waiting = project.sq("run", "main.yaml", code=2, fresh=True)
    first, second = sorted(warnings(waiting))
    assert f"{project / '.env'}, which cannot be read: it is not UTF-8" in first
    assert "pyproject.toml" in second and "line 2" in second
    done = project.sq("resume", "--token", waiting.token, "--approve", "yes")
    assert done.json["output"] == 8


@pytest.mark.slow
def test_the_other_files_still_count(project, api):
    (project / "pyproject.toml").write_bytes(HALF_MERGED)
    (project / "prefect.toml").write_text(f'[api]\nurl = "{api.base_url}"\n')
    refused = project.sq("runs", code=1, fresh=True)
    assert "401" in refused.stderr and len(warnings(refused)) == 1


@pytest.mark.slow
def test_a_step_may_leave_one_half_merged(project):
    project.write("""
name: main
steps:
  - {id: merge, run: "echo '<<<<<<< HEAD' > pyproject.toml"}
  - {id: ask, gate: Resolved?}
""")
    waiting = project.sq("run", "main.yaml", code=2, fresh=True)
    project.sq("runs", fresh=True)
    project.sq("resume", "--token", waiting.token, "--approve", "yes", fresh=True)
