"""A real Prefect server, real workers, and an author's checkout of a git remote."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import psutil
from prefect.client.base import PrefectHttpxSyncClient

from tests.support.project import Project, write_files

BIN = Path(sys.executable).parent
DASK = sys.executable, "-m", "dask"
IS_FULL = "SQUADRON_TEST_DEPLOYED" in os.environ
PROXY = os.environ.get("SQUADRON_TEST_PROXY")
QUIET = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
# For Prefect's own processes, which spend a quarter of their start on collections.
QUICK_START = {"PYTHONPATH": str(Path(__file__).with_name("quick_start"))}
IDENTITY = ("-c", "user.name=Author", "-c", "user.email=author@example.invalid")


def until(condition, what, seconds=400):
    """The condition's first true value. It is asked gently, as it calls a server."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.5)
    return value


def git(folder, *args):
    done = subprocess.run(
        ["git", *IDENTITY, *args],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    """A process with a clean environment, and a folder that holds all it writes."""

    def __init__(self, folder, argv, env, cwd=None):
        self.folder, self.log = folder, folder.with_suffix(".log")
        for name in ("home", "tmp"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        clean = {
            "PATH": f"{BIN}{os.pathsep}{os.defpath}",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            **QUIET,
        }
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                [*map(str, argv)],
                cwd=cwd or folder,
                env=clean | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A worker stops by sending itself SIGINT, which a background job ignores.
                preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
            )

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            family = [self.process, *self.process.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def destroy(self):
        self.kill()
        shutil.rmtree(self.folder)


class Prefect:
    """A server, as its UI sees it. `env` leads other processes to it."""

    def __init__(self, url, auth=None):
        self.url = url
        self.auth, self.env = auth, {"PREFECT_API_URL": f"{url}/api"}
        # What a worker has in place of some of that.
        self.worker_env = {}
        self.env |= {"PREFECT_API_AUTH_STRING": auth} if auth else {}
        credentials = tuple(auth.split(":")) if auth else None
        # It tries again when SQLite is busy, as all of Prefect's clients do.
        self.http = PrefectHttpxSyncClient(
            raise_on_all_errors=False,
            base_url=f"{url}/api",
            auth=credentials,
            timeout=120,
        )

    @classmethod
    def start(cls, folder, env=None):
        port = free_port()
        argv = [
            BIN / "prefect",
            "server",
            "start",
            "--host=127.0.0.1",
            f"--port={port}",
        ]
        server = cls(f"http://127.0.0.1:{port}")
        settings = {
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        }
        server.service = Service(folder, argv, server.env | settings | (env or {}))

        def answers():
            assert server.service.process.poll() is None, server.service.log.read_text()
            with suppress(httpx.TransportError):
                return server.http.get("/health").is_success

        until(answers, "the server")
        return server

    def put_behind(self, command, folder):
        """Lead all other processes through a proxy, which prints the API's URL first."""
        ports = {"port": free_port(), "server_port": self.url.rpartition(":")[2]}
        argv = [word.format(**ports) for word in shlex.split(command)]
        proxy = Service(folder, argv, {}, cwd=Path.cwd())

        def first_line():
            assert proxy.process.poll() is None, proxy.log.read_text()
            line, is_whole, _ = proxy.log.read_text().partition("\n")
            return is_whole and line

        url = until(first_line, "the proxy")
        self.env = {
            "PREFECT_API_URL": url,
            "PREFECT_CLOUD_API_URL": url.partition("/accounts/")[0],
            "PREFECT_UI_URL": self.url,
            "PREFECT_API_KEY": "author",
        }
        self.worker_env = {"PREFECT_API_KEY": "worker"}
        return proxy

    def get(self, path):
        return _json(self.http.get(path))

    def post(self, path, **body):
        return _json(self.http.post(path, json=body))

    def block(self, kind, name, **data):
        kind = self.get(f"/block_types/slug/{kind}")["id"]
        of_kind = {"block_type_id": {"any_": [kind]}}
        schema = self.post("/block_schemas/filter", block_schemas=of_kind)[0]["id"]
        fields = {"block_type_id": kind, "block_schema_id": schema}
        self.post("/block_documents/", name=name, data=data, **fields)

    def deployment(self, name, environment=None):
        own = f"{name}-{environment}" if environment else name
        return self.get(f"/deployments/name/{name}/{own}")

    def reach_state(self, run, name, seconds=400):
        """Through any other states."""
        until(lambda: self.state(run)["name"] == name, f"the state {name}", seconds)

    def start_run(self, name, **parameters):
        deployment = self.deployment(name)["id"]
        path = f"/deployments/{deployment}/create_flow_run"
        return self.post(path, parameters=parameters)["id"]

    def runs(self, name):
        return self.post("/flow_runs/filter", flows={"name": {"any_": [name]}})

    def state(self, run):
        return self.get(f"/flow_runs/{run}")["state"]

    def set_state(self, run, kind, force=False):
        self.post(f"/flow_runs/{run}/set_state", state={"type": kind}, force=force)

    def await_state(self, run, name):
        """The state that the run next rests in, which must have this name."""

        def resting():
            state = self.state(run)
            return state["type"] not in ("SCHEDULED", "PENDING", "RUNNING") and state

        state = until(resting, f"the state {name}")
        assert state["name"] == name, (state["message"], self.logs(run))
        return state

    def form(self, run):
        """The schema and description of the form that the run is suspended with."""
        keys = self.await_state(run, "Suspended")["state_details"]["run_input_keyset"]
        until(lambda: keys["description"] in self.inputs(run), "the form")
        return [
            json.loads(self.inputs(run)[keys[k]]) for k in ("schema", "description")
        ]

    def send_form(self, run, **fields):
        return self.post(f"/flow_runs/{run}/resume", run_input=fields)["status"]

    def inputs(self, run):
        found = self.post(f"/flow_runs/{run}/input/filter", prefix="", limit=10_000)
        return {each["key"]: each["value"] for each in found}

    def logs(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
        return "\n".join(each["message"] for each in found)

    def artifacts(self, run):
        found = self.post(
            "/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}}
        )
        return {each["key"]: each["data"] for each in found}

    def events(self, run):
        """Ours, oldest first."""
        ours = {"resource": {"id_prefix": [f"squadron.run.{run}"]}, "order": "ASC"}
        return self.post("/events/filter", filter=ours)["events"]


class Site(Project):
    """An author's project, with a remote and a work pool. `name` is for its pipeline."""

    def __init__(self, folder, prefect):
        super().__init__(folder / "project")
        self.root, self.prefect, self.services = folder, prefect, []
        self.name = f"p{uuid.uuid4().hex[:8]}"
        self.remote, self.log = folder / "remote.git", folder / "steps.txt"
        self.reach, self.worker_reach = dict(prefect.env), dict(prefect.worker_env)
        self.folder.mkdir()
        self.pool(self.name)

    def start(self, *args, env=None, **options):
        # The slow tests' variables may choose another release, which no fork would load.
        options["fresh"] = IS_FULL and (args[0] != "compile" or bool(env))
        return super().start(*args, env=self.reach | (env or {}), **options)

    def go_through(self, door):
        """From now on, as to Prefect Cloud. A worker's key has only its own scopes."""
        self.reach, self.worker_reach = door.env(), door.env(door.WORKER)

    def pipeline(self, text):
        self.write(text)
        path = self / "main.yaml"
        path.write_text(f"name: {self.name}\n{path.read_text()}")
        self.sq("compile", "main.yaml")

    def push(self, files=None):
        write_files(self.folder, {".gitignore": "__pycache__\n", **(files or {})})
        if not self.remote.exists():
            git(self.root, "init", "--bare", "--initial-branch=main", self.remote)
            git(self.folder, "init", "--initial-branch=main")
            git(self.folder, "remote", "add", "origin", self.remote)
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--allow-empty", "--message=Change")
        git(self.folder, "push", "origin", "main")

    def deploy(self, *options, **more):
        return self.sq("deploy", "main.yaml", "--pool", self.name, *options, **more)

    def service(self, argv, env=None, cwd=None):
        folder = self.root / f"service-{len(self.services)}"
        # The slow tests have many workers, which would keep their server busy.
        every = "2" if IS_FULL else "0.5"
        shared = {"PREFECT_WORKER_QUERY_SECONDS": every, "STEPS": str(self.log)}
        if not IS_FULL:
            shared |= QUICK_START
        self.services.append(
            Service(folder, argv, self.reach | shared | (env or {}), cwd)
        )
        return self.services[-1]

    def pool(self, name, kind="process"):
        self.prefect.post("/work_pools/", name=name, type=kind, **_process_pool())

    def worker(self, *options, env=None, python=sys.executable, pool=None):
        start = [python, "-m", "prefect", "worker", "start"]
        env = self.worker_reach | (env or {})
        return self.service([*start, f"--pool={pool or self.name}", *options], env)

    def resume(self, *args, **options):
        """From a folder and a home that hold nothing of the project."""
        (elsewhere := self.root / "elsewhere").mkdir(exist_ok=True)
        env = dict.fromkeys(("HOME", "SQUADRON_STATE_DIR"), str(elsewhere))
        return self.sq("resume", *args, cwd=elsewhere, env=env, **options)

    def steps(self):
        """What steps have appended to the file $STEPS."""
        return self.log.read_text().split() if self.log.exists() else []

    def saved_refs(self):
        return git(self.remote, "for-each-ref", "--format=%(refname)", "refs/squadron")

    def end_processes(self):
        super().end_processes()
        for service in self.services:
            service.kill()


def _json(response):
    assert response.is_success, response.text
    return response.json()


def _process_pool():
    from prefect.workers.process import ProcessWorker

    return {"base_job_template": ProcessWorker.get_default_base_job_template()}


def gate_field(prefect, run):
    return {"gate": prefect.form(run)[0]["properties"]["gate"]["default"]}
