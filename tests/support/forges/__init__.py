"""A repository on a real Gitea or on a stand-in for GitHub, and the people who use it."""

import os
from pathlib import Path

# Where scripts/test-forge has installed Gitea and GitHub's descriptions.
_FOLDER = os.environ.get("SQUADRON_TEST_FORGE")
TOOLS = Path(_FOLDER) if _FOLDER else None

ORGANIZATION = "team"
# By login, what each may do in every repository. Gitea needs its bot to administer.
ROLES = {
    "bot": "admin",
    "writer": "write",
    "colleague": "write",
    "reader": "read",
    "outsider": None,
}
# Gitea lists a team only for its members.
TEAMS = {"reviewers": ["bot", "colleague"], "others": ["writer"]}
