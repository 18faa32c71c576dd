import pickle

import pytest

from squadron_gen.common.write_bounds import Bound, ProtectedPath, WriteBounds


def bounds_in(folder, *lists, **more):
    bounds = [Bound(folder, tuple(patterns)) for patterns in lists]
    return pickle.loads(pickle.dumps(WriteBounds.of(folder, bounds=bounds, **more)))


@pytest.mark.parametrize(
    "name",
    [
        "generated/fix.py",
        "squadron-policy.yaml",
        "api/.squadron.toml",
        "project-documents/user/events.yaml",
        "project-documents/user/templates/code.yaml",
        "rules/review.md",
        ".github/workflows/ci.yml",
        ".GitHub/Workflows/ci.yml",
        "Jenkinsfile",
        ".husky/pre-commit",
        ".husky",
        ".git/hooks/pre-commit",
        ".claude/settings.json",
        ".mcp.json",
        "odd\nfolder/.envrc",
        ".venv/bin/pytest",
    ],
)
def test_a_protected_path_is_refused_unless_a_pattern_names_it(tmp_path, name):
    path = tmp_path / name
    assert "is protected" in bounds_in(tmp_path).refusal(path)
    for wide in "**", "*", "**/*":
        assert "is protected" in bounds_in(tmp_path, [wide]).refusal(path)
    named = name.replace("\n", "?")
    assert bounds_in(tmp_path, [named]).refusal(path) is None


@pytest.mark.parametrize(
    "name",
    [
        "app.py",
        "src/generated/api.py",
        "rules/no_eval.js",
        "docs/rules/style.md",
        ".github/CODEOWNERS",
        "vendor/a/.github/workflows/ci.yml",
        "vendor/a/.pre-commit-config.yaml",
        "project-documents/user/slices/100-slice.login.md",
        "templates/index.html",
    ],
)
def test_ordinary_files_are_not_protected(tmp_path, name):
    assert bounds_in(tmp_path).refusal(tmp_path / name) is None


@pytest.mark.parametrize(
    ("patterns", "is_lifted"),
    [
        ([".github/workflows/**"], True),
        ([".github/workflows/"], True),
        (["**/workflows/*.yml"], True),
        ([".github/**"], False),
        (["*.yml"], False),
        (["**", ".github/workflows/other.yml"], False),
        ([".github/workflows/**", "!ci.yml"], False),
    ],
)
def test_only_a_pattern_that_spells_the_name_lifts(tmp_path, patterns, is_lifted):
    path = tmp_path / ".github/workflows/ci.yml"
    assert (bounds_in(tmp_path, patterns).refusal(path) is None) == is_lifted


def test_the_last_pattern_that_matches_decides(tmp_path):
    bounds = bounds_in(tmp_path, ["src/**", "!src/vendor/**"])
    assert bounds.refusal(tmp_path / "src/a/b.py") is None
    for path in "src/vendor/x.py", "test.sh", "lib/src/a.py", "../src/a.py":
        assert bounds.refusal((tmp_path / path).resolve()) == (
            "is outside `writes`, which allows src/**, !src/vendor/**"
        )


def test_a_path_has_to_be_within_every_bound(tmp_path):
    bounds = bounds_in(tmp_path, ["src/**"], ["*.py"])
    assert bounds.refusal(tmp_path / "src/a.py") is None
    assert "allows *.py" in bounds.refusal(tmp_path / "src/a.txt")
    assert "allows src/**" in bounds.refusal(tmp_path / "a.py")
    assert "allows nothing" in bounds_in(tmp_path, []).refusal(tmp_path / "a.py")


def test_the_files_of_a_run_are_protected_by_their_paths(tmp_path):
    own = [ProtectedPath(path := tmp_path / "flows/fix.yaml", "a pipeline")]
    assert "a pipeline" in bounds_in(tmp_path, ["flows/"], protected=own).refusal(path)
    assert not bounds_in(tmp_path, ["flows/fix.yaml"], protected=own).refusal(path)
    assert not bounds_in(tmp_path, protected=own).refusal(path.with_name("b.yaml"))


def test_a_virtual_environment_is_known_by_its_contents(tmp_path):
    (tmp_path / "env").mkdir()
    assert bounds_in(tmp_path).refusal(tmp_path / "env/bin/pytest") is None
    (tmp_path / "env/pyvenv.cfg").touch()
    assert "virtual" in bounds_in(tmp_path).refusal(tmp_path / "env/bin/pytest")


def test_protection_starts_at_the_top_of_the_checkout(tmp_path):
    top = tmp_path / ".claude/worktrees/one"
    (top / ".git").mkdir(parents=True)
    bounds = bounds_in(top / ".github")
    assert bounds.refusal(top / ".github/CODEOWNERS") is None
    assert "CI workflow" in bounds.refusal(top / ".github/workflows/ci.yml")


def test_what_a_protected_link_leads_to_is_protected(tmp_path):
    (tmp_path / ".husky").symlink_to("tools/hooks")
    assert "hook" in bounds_in(tmp_path).refusal(tmp_path / "tools/hooks/pre-commit")
