"""Where this checkout, its pages and the test run's scratch folder are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
# The variable that names the scratch folder.
SCRATCH = "SQUADRON_TEST_SCRATCH"

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("skills/**/*.md")]),
]
