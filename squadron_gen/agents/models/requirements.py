"""What a route needs of this machine, found without a network or a started program."""

import importlib.util
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from squadron_gen.agents.models import catalog, clouds
from squadron_gen.agents.models.catalog import Profile
from squadron_gen.agents.models.routing import Route, key_variable
from squadron_gen.agents.registry import is_built_in

_AWS_SOURCES = (clouds.AWS_TOKEN, "AWS_ACCESS_KEY_ID", "AWS_PROFILE")
_GCLOUD_LOGIN = ".config/gcloud/application_default_credentials.json"
_GOOGLE_SOURCES = (clouds.GOOGLE_FILE, clouds.GOOGLE_TOKEN)
_PROGRAMS = {
    "claude-code": ("claude", "@anthropic-ai/claude-code"),
    "codex": ("codex", "@openai/codex"),
    "openclaw": ("openclaw", "openclaw"),
    "opencode": ("opencode", "opencode-ai"),
}


@dataclass(frozen=True)
class Requirement:
    """A program, a package or a key, and how to get it."""

    what: str
    present: bool
    remedy: str
    # False where the machine may have it in a way that shows only in a call.
    is_certain: bool = True
    # For an image: the program's name and its package, or an extra of squadron-gen.
    program: str = ""
    npm_package: str = ""
    extra: str = ""

    @property
    def blocks(self) -> bool:
        return self.is_certain and not self.present

    @classmethod
    def variable(
        cls, noun: str, names: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> "Requirement":
        """Any one of `names` will do."""
        remedy = f"set {' or '.join(names)} in the environment or in {cwd / '.env'}"
        return cls(f"{noun} {names[0]}", any(map(env.get, names)), remedy)


def requirements_of(
    route: Route, env: Mapping[str, str], cwd: Path
) -> list[Requirement]:
    """What `route` needs. A program's own login shows only when it is called."""
    if not is_built_in(route.adapter):
        return []
    if route.adapter in _PROGRAMS:
        program, package = _PROGRAMS[route.adapter]
        remedy = f"run `npm install --global {package}`, then sign in to it"
        present = find_program(route.adapter, env, cwd) is not None
        what = f"the program {program}"
        return [
            Requirement(what, present, remedy, program=program, npm_package=package)
        ]
    if route.profile and (profile := catalog.profiles()[route.profile]).cloud:
        return _cloud_requirements(profile, env, cwd)
    if variable := key_variable(route.adapter, route.profile):
        return [Requirement.variable("the key", [variable], env, cwd)]
    return []


def find_program(adapter: str, env: Mapping[str, str], cwd: Path) -> str | None:
    """The path of an adapter's program."""
    folders = [cwd / folder for folder in os.get_exec_path(env)]
    if adapter == "claude-code" and (
        sdk := importlib.util.find_spec("claude_agent_sdk")
    ):
        folders += [Path(p, "_bundled") for p in sdk.submodule_search_locations or ()]
    return shutil.which(_PROGRAMS[adapter][0], path=os.pathsep.join(map(str, folders)))


def _cloud_requirements(
    profile: Profile, env: Mapping[str, str], cwd: Path
) -> list[Requirement]:
    """A machine's own role cannot be seen from here, so its lack stops no run."""

    def setting(*names: str | None, noun: str = "the setting") -> Requirement:
        return Requirement.variable(noun, [*filter(None, names)], env, cwd)

    def login(what: str, names: Sequence[str], file: str) -> Requirement:
        present = any(map(env.get, names)) or (Path.home() / file).exists()
        remedy = f"set {' or '.join(names)}, sign in, or give this machine a role"
        return Requirement(what, present, remedy, is_certain=False)

    has_address = bool(profile.url(env))
    if profile.cloud == "bedrock":
        secret = setting("AWS_SECRET_ACCESS_KEY", noun="the key")
        return [
            _package("boto3", "boto3", "bedrock"),
            setting(*clouds.AWS_REGION),
            login("a login to AWS", _AWS_SOURCES, ".aws"),
            *([secret] if env.get("AWS_ACCESS_KEY_ID") else []),
        ]
    if profile.cloud == "vertex":
        return [
            _package("google-auth", "google.auth", "vertex"),
            setting(*clouds.VERTEX_REGION),
            setting(*clouds.VERTEX_PROJECT),
            login("a login to Google", _GOOGLE_SOURCES, _GCLOUD_LOGIN),
        ]
    if profile.cloud == "foundry":
        key = setting(profile.api_key_env, clouds.FOUNDRY_TOKEN, noun="the key")
        return [key] if has_address else [setting(*clouds.FOUNDRY_RESOURCE), key]
    found = [
        setting(clouds.AZURE_VERSION),
        setting(profile.api_key_env, clouds.AZURE_TOKEN, noun="the key"),
    ]
    if profile.base_url:
        return found
    if not profile.base_url_env:
        return [Requirement("an address", False, "give the profile a base_url"), *found]
    return [setting(profile.base_url_env), *found]


def _package(name: str, module: str, extra: str) -> Requirement:
    top = module.partition(".")[0]
    present = all(map(importlib.util.find_spec, (top, module)))
    remedy = f"install it, or squadron-gen with its `{extra}` extra"
    return Requirement(f"the package {name}", present, remedy, extra=extra)
