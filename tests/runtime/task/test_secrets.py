"""Secrets reach steps, and nothing that is written."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from squadron_gen.common.credentials import credentials_in, masked_arguments
from squadron_gen.common.masking import REFERENCE, Masker
from squadron_gen.common.values import json_or_text
from squadron_gen.lifecycle import git
from squadron_gen.project.programs import Invalid
from squadron_gen.runtime.task.masking import KnownSecrets
from squadron_gen.runtime.task.output import OutputStream
from tests.support.model_server import ModelServer

CHILD = "name: child\nsteps: [{id: a, run: 'printf %s \"$TOKEN\" > seen; cat seen'}]"


@pytest.mark.parametrize(
    "secret", ['{"password": "48291736"}', "48291736", '[\n  "48291736"\n]']
)
def test_a_secret_that_is_json_is_masked_all_the_same(offline, monkeypatch, secret):
    monkeypatch.setenv("TOKEN", secret)
    run = offline("""
        name: main
        secrets: [TOKEN]
        steps:
          - {id: whole, run: printenv TOKEN}
          - id: inside
            run: printf '{"a":%s}' "$TOKEN"
    """)
    assert run.json["steps"]["whole"]["output"] == "***"
    assert "48291736" not in str(run.store.read(""))


def test_parsed_replies_are_masked():
    mask = Masker(['{"a": 1}', "48291736"])
    assert mask({"x": {"a": 1}, "y": [48291736, 7]}) == {"x": "***", "y": ["***", 7]}


SECRET = "k/9+ é'<\"=😀"


@pytest.mark.parametrize(
    "printed",
    [
        json.dumps(SECRET).replace("/", "\\/"),
        json.dumps(SECRET, ensure_ascii=False).replace("<", "\\u003C"),
        json.dumps(json.dumps(SECRET).replace("/", "\\/")[1:-1]),
        f'"{quote(SECRET, safe="")}"',
        f'"{quote_plus(SECRET)}"',
        f'"{html.escape(SECRET)}"',
    ],
)
def test_an_escaped_secret_is_masked_in_the_log(printed):
    lines = []
    transcript = OutputStream(0, Masker([SECRET]), lines.append)
    for byte in b"x" * 30_000, *(bytes([each]) for each in printed.encode()):
        transcript.feed(byte)
    transcript.close()
    assert "".join(lines).lstrip("x") == '"***"'


def test_a_secret_split_between_reads_is_masked():
    lines = []
    transcript = OutputStream(0, Masker(["swordfish"]), lines.append)
    for data in b"x" * 30_000 + b"sword", b"fish\n":
        transcript.feed(data)
    transcript.close()
    assert "".join(lines) == "x" * 30_000 + "***"


def test_a_dotenv_secret_follows_a_step_into_another_folder(offline):
    text = "name: main\nsecrets: [TOKEN]\nsteps: [{id: a, pipeline: {file: sub/child.yaml, cwd: sub}}]"
    run = offline(text, files={".env": "TOKEN=swordfish", "sub/child.yaml": CHILD})
    assert (run.output, run.lines("sub/seen")) == ("***", ["swordfish"])


@pytest.mark.parametrize(
    "rest",
    [
        "secrets: [TOKEN]\nenv: {COPY: '${env.TOKEN}'}\nsteps: [{id: a, when: $env.COPY, run: echo}]",
        "steps: [{id: a, transform: $env.TOKEN}, {id: b, pipeline: child.yaml}]",
        "secrets: [TOKEN]\ncwd: ${env.TOKEN}\nsteps: []",
    ],
)
def test_a_secret_or_its_copy_cannot_be_read_outside_a_task(offline, rest):
    with pytest.raises(Invalid, match="would be stored"):
        offline(
            f"name: main\n{rest}", files={"child.yaml": f"secrets: [TOKEN]\n{CHILD}"}
        )


KEY = "wJalr9UtnFEMI/K7MDENG+made-up"


def stored(run):
    return str(run.store.read("")) + json.dumps(run.json)


def test_an_undeclared_key_is_masked_everywhere(offline, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    run = offline("""
        name: main
        steps:
          - {id: print, run: printenv AWS_SECRET_ACCESS_KEY}
          - {id: read, when: '$env.AWS_SECRET_ACCESS_KEY != ""', transform: $env.AWS_SECRET_ACCESS_KEY}
          - {id: use, run: 'printf %s ${read.json} > seen'}
          - {id: fail, onError: continue, run: 'echo "$AWS_SECRET_ACCESS_KEY" >&2; exit 1'}
          - {id: ask, gate: {prompt: 'Is it ${print.stdout}?', preview: $print.stdout}}
    """)
    steps, gate = run.json["steps"], run.json["requiresApproval"]
    assert (steps["print"]["output"], steps["read"]["output"]) == ("***", "***")
    assert steps["fail"]["error"].endswith(": ***")
    assert (gate["prompt"], gate["preview"]) == ("Is it ***?", "***")
    assert run.lines("seen") == [KEY]
    assert KEY not in stored(run)
    assert run.launch.mask_tag not in json.dumps(run.json)
    assert run.answer().json["status"] == "completed"


def test_keys_in_dotenv_are_masked_and_its_other_values_are_not(offline):
    text = f"PORT=80808080\nSTRIPE_KEY={KEY}\nDB=postgres://app:s3cr%40t-pw@db/app\n"
    run = offline("name: main\nsteps: [{id: a, run: cat .env}]", files={".env": text})
    assert run.output == "PORT=80808080\nSTRIPE_KEY=***\nDB=postgres://app:***@db/app"


@pytest.mark.parametrize("setup", ["mkdir .env", "printf '\\377\\376=\"' > .env"])
def test_a_dotenv_that_cannot_be_read_stops_no_command(offline, setup):
    steps = [{"id": "a", "run": setup}, {"id": "b", "run": "echo fine"}]
    assert offline(json.dumps({"name": "main", "steps": steps})).output == "fine"


def test_credentials_in_the_settings_of_git_are_masked(offline):
    token, other = "ghs_" + "madeUp1" * 4, "glpat-" + "madeUp2" * 3
    header = base64.b64encode(f"x-access-token:{other}".encode()).decode()
    settings = (
        f'[remote "origin"]\nurl = https://x-access-token:{token}@example.com/a.git\n'
        f'[http "https://example.com/"]\nextraheader = AUTHORIZATION: basic {header}\n'
    )
    run = offline(
        """
        name: main
        steps:
          - {id: add, run: git init -q && cat settings >> .git/config && git remote -v}
          - {id: list, run: git config --list --local}
          - {id: decode, run: 'git config --get-regexp extraheader | cut -d" " -f4 | base64 -d'}
          - {id: url, run: git remote get-url origin}
          - {id: use, run: 'echo ${url.stdout} > seen'}
        """,
        files={"settings": settings},
    )
    assert run.json["steps"]["decode"]["output"] == "x-access-token:***"
    assert not any(each in stored(run) for each in (token, other, header))
    assert run.lines("seen") == [f"https://x-access-token:{token}@example.com/a.git"]


def test_git_is_not_asked_for_its_settings_by_each_command(offline, monkeypatch):
    asked, query = [], git.query
    monkeypatch.setattr(git, "query", lambda w, *a: asked.append(a) or query(w, *a))
    steps = [{"id": f"s{n}", "run": "true"} for n in range(10)]
    offline("name: main\nsteps: [{id: a, run: git init -q}]")
    before = len(asked)
    offline(json.dumps({"name": "main", "steps": steps}))
    assert any("--show-origin" in each for each in asked[:before])
    assert sum("--show-origin" in each for each in asked[before:]) <= 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POSTGRES_PASSWORD", "postgres"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
        ("DATABASE_URL", "postgres://app:${DB_PASSWORD}@localhost/app"),
        ("REMOTE", "ssh://git@example.com/a.git"),
        ("SITE", "https://example.com:8080/@someone"),
        ("USE_TOKEN", "true"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("MAX_TOKENS", "100000000"),
        ("TOKENIZER", "bert-base-uncased"),
        ("MONKEY", "curious-george"),
        ("CACHE_KEY", "deps-3f9a1c07be"),
        ("STRIPE_PUBLISHABLE_KEY", "pk_test_3f9a1c07be"),
        ("issueKey", "PROJ-12345"),
        ("feature_key", "new-checkout"),
        ("API_KEY", "test-key"),
        ("API_KEY", "your_api_key_here"),
        ("SECRET_KEY", "dev-secret-key"),
        ("translationKey", "cart.title"),
        ("SSH_KEY", "deploy/id_ed25519"),
        ("TOKEN_BUDGET", "1000000000000000000"),
        ("SECRET_VERSION", "3f9a1c07be3f9a1c07be"),
        ("page_token", "3f9a1c07be3f9a1c07be"),
        ("WEBHOOK_URL", "https://example.com/hooks/builds"),
        ("key", "reports/2024/sales.csv"),
    ],
)
def test_an_ordinary_value_is_no_credential(name, value):
    assert credentials_in({name: value}) == {}


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        *((name, KEY, "***") for name in ("api_token", "apiKey", "api-key", "key")),
        *((name, KEY, "***") for name in ("PGPASSWORD", "SECRET_KEY_BASE", "GH_PAT")),
        *((name, KEY, "***") for name in ("JIRA_TOKEN", "PROJECT_TOKEN", "S3_TOKEN")),
        *(
            (name, "3f9a1c07be3f9a1c07be", "***")
            for name in ("API_KEY_PROD", "GH_TOKEN_RO", "DB_PWD", "CLIENTSECRET")
        ),
        ("SLACK_WEBHOOK_URL", "https://example.com/T0/3f9a1c07be3f9a1c07be", "***"),
        ("SECRET_KEY", "correct-horse-battery", "***"),
        ("PROXY", "http://bob:hunter2@proxy:80", "http://***proxy:80"),
        ("REDIS", "redis://:p@ss-w0rd!@cache", "redis://:***@cache"),
        ("REMOTE", f"https://ghp_{'a1' * 18}@example.com", "https://***@example.com"),
    ],
)
def test_what_counts_as_a_credential(name, value, masked):
    assert masked_arguments({name: value}) == {name: masked}


def test_a_later_command_gets_the_text_that_was_masked(offline, monkeypatch):
    monkeypatch.setenv("DB", "postgres")
    run = offline(
        """
        name: main
        secrets: [DB]
        steps:
          - {id: a, run: cat data.json}
          - {id: ask, gate: Go?}
          - {id: value, run: 'echo ${a.json.image} >> seen'}
          - {id: raw, run: 'echo ${a.json.image | raw} >> seen'}
          - {id: stdin, input: $a.stdout, run: 'cat > copy.json'}
          - {id: own, env: {IMAGE: '${a.json.image}'}, run: 'echo "$IMAGE" >> seen'}
          - {id: folder, cwd: '${a.json.dirs.0}', run: 'cat name >> ../seen'}
          - {id: call, python: {call: 'tasks:note', args: {text: '${a.json.image}'}}}
          - id: each
            env: {IMAGE: '${a.json.image}'}
            loop:
              over: $a.json.dirs
              steps: [{id: item, run: 'echo ${item} "$IMAGE" >> seen'}]
        """,
        files={
            "data.json": (data := '{"image": "postgres:16", "dirs": ["postgres"]}'),
            "postgres/name": "inside\n",
            "tasks.py": "def note(text): print(text, file=open('seen', 'a'))",
        },
    ).answer()
    assert run.json["steps"]["a"]["output"] == {"image": "***:16", "dirs": ["***"]}
    image = "postgres:16"
    assert run.lines("seen") == [*[image] * 3, "inside", image, f"postgres {image}"]
    assert run.lines("copy.json") == [data]
    assert "postgres" not in stored(run)


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        (
            SECRET,
            json.dumps({"a": SECRET, "b": quote(SECRET), "c": html.escape(SECRET)}),
        ),
        ("first line\nsecond line\n", "second line, then first line\nsecond line"),
        ("5432", '{"port": 5432, "text": "*** [5432]"}'),
    ],
)
def test_each_spelling_is_put_back_as_it_stood(offline, monkeypatch, secret, printed):
    monkeypatch.setenv("TOKEN", secret)
    text = """
        name: main
        secrets: [TOKEN]
        steps:
          - {id: a, run: cat printed}
          - {id: b, run: 'printf %s ${a.stdout} > text; printf %s ${a.json} > parsed'}
    """
    run = offline(text, files={"printed": printed})
    assert (run.folder / "text").read_text() == printed
    assert json_or_text((run.folder / "parsed").read_text()) == json_or_text(printed)
    assert not list(Masker([secret]).find(json.dumps(run.json["steps"])))


TWO_PASSES = """
    name: main
    steps:
      - {id: a, run: printenv API_TOKEN}
      - {id: ask, gate: Go?}
      - {id: b, run: 'printf %s ${a.stdout} > seen'}
"""


def test_a_step_fails_if_the_masked_text_cannot_be_put_back(offline, monkeypatch):
    monkeypatch.setenv("API_TOKEN", KEY)
    run = offline(TWO_PASSES)
    monkeypatch.delenv("API_TOKEN")
    assert 'the secret "API_TOKEN", which is not set' in run.answer().json["error"]
    assert not (run.folder / "seen").exists()
    monkeypatch.setenv("API_TOKEN", KEY)
    assert run.resume().lines("seen") == [KEY]


def test_a_reference_from_outside_the_run_stays_text(offline, monkeypatch):
    monkeypatch.setenv("API_TOKEN", KEY)
    other = offline(TWO_PASSES).journal().get("step", "a")["result"]["stdout"]
    assert REFERENCE.fullmatch(other)
    text = "name: main\nargs: {issue: }\nsteps: [{id: a, run: 'echo ${args.issue} > seen'}]"
    assert offline(text, args={"issue": other}).lines("seen") == [other]


def test_a_model_gets_the_mask_and_its_reply_reaches_a_command(offline, monkeypatch):
    with ModelServer('Use this: {"image": "postgres:16"}') as model:
        for name, value in {**model.env(), "DB": "postgres"}.items():
            monkeypatch.setenv(name, value)
        run = offline("""
            name: main
            secrets: [DB]
            steps:
              - {id: a, run: 'echo "$DB is down"'}
              - {id: b, spawn: {agent: anthropic, model: sonnet, task: 'Fix: ${a.stdout}.'}}
              - {id: c, run: 'echo ${b.json.image} > seen'}
        """)
    assert model.requests[0].prompt.startswith("Fix: *** is down.")
    assert run.lines("seen") == ["postgres:16"]
    assert "postgres" not in stored(run)


def test_a_model_gets_a_key_that_the_pipeline_itself_read():
    known = KnownSecrets({"API_TOKEN": KEY}, "0f")
    assert known.restore(known.to_references(KEY, was_read=True), for_model=True) == KEY


def test_truncate_does_not_cut_a_stored_secret_in_two(offline, monkeypatch):
    monkeypatch.setenv("API_TOKEN", KEY)
    run = offline("""
        name: main
        steps:
          - {id: a, run: 'echo "key: $API_TOKEN and more"'}
          - {id: b, run: 'echo ${a.stdout | truncate(28)}'}
    """)
    assert run.output == "key: ..."
