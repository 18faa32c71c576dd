"""Conditions and filters give what they would give for a value with no mask in it."""

import json
from functools import reduce

import pytest

from squadron_gen.common.credentials import credentials_in
from squadron_gen.common.errors import UserError
from squadron_gen.common.filters import Filter, apply_filter
from squadron_gen.runtime.task.masking import KnownSecrets

SECRETS = {
    "DB": "postgres",
    "PORT": "54321",
    "PEM": "first line\nsecond",
    "SET": '["x"]',
}
KNOWN = KnownSecrets(SECRETS | {"URL": "a/b/c"}, "abc")


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name, value in (SECRETS | {"FLAG": "off"}).items():
        monkeypatch.setenv(name, value)


def test_conditions_see_the_true_text_before_and_after_a_resume(offline):
    conditions = {
        "$image.stdout == $copy.stdout": True,
        '$image.stdout == "postgres:16"': True,
        '$image.stdout != "postgres:16"': False,
        '$image.stdout == "postgres:17"': False,
        "${image.stdout | length} == 11": True,
        "$port.json.port == 54321": True,
        "$port.json.port > 1024": True,
        "$flag.stdout": False,
        '"gres:1" in $image.stdout': True,
        '"*" in $image.stdout': False,
        '$image.stdout in ["postgres:16", redis]': True,
        '$image.stdout matches "^postgres:"': True,
        '$image.stdout matches "[*]"': False,
        '${rows.json | where("db", "postgres") | length} == 1': True,
        '"postgres" in ${rows.json | map("db")}': True,
    }
    steps = [
        {"id": "image", "run": "echo $DB:16"},
        {"id": "copy", "run": "echo $DB:16"},
        {"id": "port", "run": """echo '{"port":' $PORT }"""},
        {"id": "flag", "run": "echo $FLAG"},
        {"id": "rows", "run": """echo '[{"db":"'$DB'"}, {"db":"x"}]'"""},
    ]
    for half in "ab":
        steps += [
            {"id": f"{half}{n}", "when": when, "transform": "1"}
            for n, when in enumerate(conditions)
        ]
        steps += [{"id": "go", "gate": "Go?"}] * (half == "a")
    text = json.dumps(
        {"name": "main", "secrets": ["DB", "PORT", "FLAG"], "steps": steps}
    )
    run = offline(text).answer()
    for half in "ab":
        found = {
            c: run.statuses[f"{half}{n}"] == "completed"
            for n, c in enumerate(conditions)
        }
        assert found == conditions
    assert "postgres" not in json.dumps(run.journal().every("step"))


def test_a_condition_that_needs_a_secret_which_is_gone_names_it(offline, tmp_path):
    text = """
        name: main
        steps:
          - {id: show, run: cat .env}
          - {id: go, gate: Go}
          - {id: long, when: '$show.stdout && $show.stdout != "short"', run: echo a >> log}
          - {id: same, when: '$show.stdout == "API_KEY=made-up-0000"', run: echo b >> log}
    """
    run = offline(text, files={".env": "API_KEY=made-up-4821"})
    (tmp_path / ".env").unlink()
    with pytest.raises(UserError, match='the secret "API_KEY", which is not set'):
        run.answer()
    assert run.lines() == ["a"]


def filtered(value, *filters):
    applied = (Filter(name, tuple(arguments)) for name, *arguments in filters)
    return KNOWN.restore(reduce(apply_filter, applied, KNOWN.to_references(value)))


@pytest.mark.parametrize(
    ("value", "applied", "outcome"),
    [
        ("postgres:16", ("length",), 11),
        (54321, ("length",), 5),
        (12345, ("length",), 5),
        (54321, ("json",), 54321),
        ("postgres:16", ("truncate", 11), "postgres:16"),
        ("postgres and more", ("truncate", 13), "postgres a..."),
        ("use postgres now", ("truncate", 10), "use ..."),
        ('{"db": "postgres"}', ("json",), {"db": "postgres"}),
        ("a\npostgres\n", ("lines",), ["a", "postgres"]),
        ("a\nfirst line\nsecond\nz", ("tail", 3), "first line\nsecond\nz"),
        ("a\nfirst line\nsecond\nz", ("tail", 2), "z"),
    ],
)
def test_a_filter_counts_the_true_text_and_cuts_no_secret(value, applied, outcome):
    assert filtered(value, applied) == outcome


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("first line\nsecond", "lines"),
        ('{"port": 54321}', "json"),
        (r'{"url": "a\/b\/c"}', "json"),
        (["x"], "length"),
    ],
)
def test_a_filter_that_would_need_the_secret_says_so(value, name):
    with pytest.raises(ValueError, match=r"a secret.*work on it in a command"):
        filtered(value, (name,))


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("tls_secret", "web-tls-cert", False),
        ("imagePullSecret", "registry-login", False),
        ("K8S_SECRET", "shop-db", False),
        ("secret", "web-tls", False),
        ("db_secret", "prod/db/password", False),
        (
            "DB_SECRET",
            "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbC123",
            False,
        ),
        ("TLS_SECRET", "3f9a1c07be3f9a1c07be", True),
        ("JWT_SECRET", "my-super-secret", True),
        ("CLIENT_SECRET", "correct-horse-battery", True),
        ("S3_KEY", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYMADEUPKEYS", True),
        ("K8S_JWT_SECRET", "correct-horse-battery", True),
        ("INGRESS_CLIENT_SECRET", "correct-horse-battery", True),
        ("DB_CREDENTIALS", "scott/horse-battery", True),
        ("DB_CREDENTIALS", "prod/db/login", False),
        (
            "PROJECT_KEY",
            "eyJhbGciOiJIUzI1NiJ9.eyJtYWRlIjoidXAifQ.m4deUpS1gnature",
            True,
        ),
        ("JIRA_KEY", "me@example.com:3f9a1c07be3f9a1c07be", True),
        ("S3_KEY", "3f9a1c07be3f9a1c07be.parquet", False),
        ("S3_KEY", "AKIAMADEUP7MADEUP234", True),
        ("S3_KEY", "made-up-4821x9", True),
        ("PAGERDUTY_ROUTING_KEY", "3f9a1c07be3f9a1c07be", True),
        ("S3_KEY", "uploads/3f9a1c07be3f9a1c07be.png", False),
        ("S3_KEY", "reports/2024/sales", False),
        ("routing_key", "orders.created", False),
        ("JIRA_KEY", "SHOP2-12345", False),
        ("project_key", "com.example:shop", False),
    ],
)
def test_a_name_is_no_secret_and_a_key_is_one(name, value, is_secret):
    assert bool(credentials_in({name: value})) is is_secret
