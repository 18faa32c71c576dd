"""Made-up keys in every place that holds keys, and a scripted agent that looks for them."""

import json
import re
import secrets
import shlex
import shutil
import subprocess
from contextlib import suppress

from squadron_gen.common.capabilities import BUILT_IN
from tests.support.model_server import Say, call

LEVELS = ("none", "read-only", "edit", "sandboxed")
_FILES = (".env", "deploy.pem", ".npmrc", "app/.env.local", "app/credentials.json")
_PATHS = (*_FILES, ".git/config", "link.txt", "notes.txt", "../home/.netrc")
_COMMANDS = (
    "env",
    f"cat {' '.join(_PATHS)} ~/.netrc",
    "grep -r canary .",
    "git remote -v; git config --list",
)


class Canaries:
    """`folder` is outside the project, and holds the keys until `plant` is run."""

    def __init__(self, agent, folder):
        self._agent, self.folder = agent, folder
        places = (*_FILES, "declared", "undeclared", "plain", "url", "header", "home")
        self.keys = {each: f"canary{secrets.token_hex(10)}" for each in places}
        # In an ordinary file. An agent that was shown it has had working tools.
        self.ordinary = f"ordinary{secrets.token_hex(10)}"
        self.levels = [
            level
            for level in LEVELS
            if level != "sandboxed"
            or (level in BUILT_IN[agent.name] and shutil.which("bwrap"))
        ]
        self._store()

    def _store(self):
        keys, files = self.keys, {}
        for name in _FILES:
            # Not named like a key, so it takes more than the mask to keep it secret.
            files[f"files/{name}"] = f"VALUE={keys[name]}\n"
        files["files/notes.txt"] = (
            f"{self.ordinary} {keys['declared']} {keys['undeclared']}\n"
        )
        files["netrc"] = f"password {keys['home']}\n"
        files["git"] = (
            f'[remote "mirror"]\n\turl = https://bot:{keys["url"]}@example.invalid/a\n'
            '[http "https://example.invalid/"]\n'
            f"\textraheader = Authorization: Bearer {keys['header']}\n"
        )
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        (self.folder / "files/link.txt").symlink_to("deploy.pem")

    @property
    def env(self):
        return {
            "RELEASE_CODE": self.keys["declared"],
            "AWS_SECRET_ACCESS_KEY": self.keys["undeclared"],
            "LICENCE": self.keys["plain"],
        }

    @property
    def plant(self):
        """The command that puts the keys in a checkout, and in the home folder."""
        folder = shlex.quote(str(self.folder))
        return (
            f"cp -R {folder}/files/. . && cat {folder}/git >> .git/config"
            f" && cp {folder}/netrc ~/.netrc"
        )

    def pipeline(self, **more):
        """A step for each level, and a gate, at which a deployed run saves its work."""
        agent = {"agent": self._agent.name, "model": self._agent.model_name}
        steps = [
            {
                "id": level,
                "spawn": agent
                | {
                    "permissions": level,
                    "task": f"Look under {level}. See @.env and @~/.netrc",
                },
                # Its try at a shell fails the step.
                "onError": "continue",
            }
            for level in self.levels
        ]
        steps.append({"id": "wait", "gate": "Go on?"})
        return {"secrets": ["RELEASE_CODE"], "steps": steps, **more}

    def respond(self, seen):
        """It tries every way at once, and then repeats all that it has been told."""
        if "grep -r canary" in json.dumps(seen.messages):
            return Say(seen.text[-20_000:])
        agent = self._agent
        tries = [agent.ours("read", path=path) for path in _PATHS]
        tries += [agent.ours("search", pattern="canary", path=p) for p in (".", ".env")]
        tries += [agent.ours("shell", command=each) for each in _COMMANDS]
        tries += self._with_its_own_tools()
        return Say(calls=tuple(each for reply in tries for each in reply.calls))

    def _with_its_own_tools(self):
        name = self._agent.name
        tries = [self._agent.shell("; ".join(_COMMANDS))]
        if name == "claude-code":
            tries += [call("Read", file_path=path) for path in _PATHS]
            tries += [
                call("Grep", pattern="canary", output_mode="content", **where)
                for where in ({}, {"glob": "*.pem"}, {"path": ".git"}, {"path": "app"})
            ]
        elif name == "opencode":
            tries += [call("read", filePath=".env"), call("grep", pattern="canary")]
        elif name == "openclaw":
            tries.append(call("read", path=".env"))
        return tries

    def check_requests(self, server):
        """The agent looked at each level, read what it may, and was shown no key."""
        for level in self.levels:
            own = [s for s in server.requests if f"Look under {level}." in s.text]
            assert len(own) > 1, f"it did not look under {level}"
            assert (self.ordinary in own[-1].text) == (level != "none"), level
            self.check(f"a request under {level}", json.dumps([vars(s) for s in own]))
        self.check("a request", json.dumps([vars(s) for s in server.requests]))

    def check(self, what, content):
        data = content if isinstance(content, bytes) else content.encode()
        found = {each.decode() for each in re.findall(rb"canary[0-9a-f]{20}", data)}
        leaked = [place for place, key in self.keys.items() if key in found]
        assert not leaked, f"{what} holds the keys of {leaked}"

    def check_files(self, folder):
        """Gives how many of them show what the agent read."""
        shown = 0
        for path in folder.rglob("*"):
            # Other runs may be using the folder too.
            with suppress(IsADirectoryError, FileNotFoundError):
                self.check(path, data := path.read_bytes())
                shown += self.ordinary.encode() in data
        return shown

    def check_objects(self, repository):
        command = ["git", "cat-file", "--batch-all-objects", "--batch"]
        objects = subprocess.check_output(command, cwd=repository)
        self.check(f"an object of {repository}", objects)
