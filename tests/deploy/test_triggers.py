"""Whatever an event holds, its trigger starts a run. Prefect's own code renders it."""

import asyncio
import json
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from prefect.server.events.actions import RunDeployment
from prefect.server.events.schemas.events import ReceivedEvent

from squadron_gen.common.errors import UserError
from squadron_gen.common.trigger_fields import refuse_lacking_fields
from squadron_gen.deploy.entries import describe
from squadron_gen.project.programs import Program

ID = uuid.UUID(int=7)
X = "{{ event.payload.x }}"
TEXT = {"type": "string", "default": "main"}
NUMBER = {"type": "number", "default": 1}


@pytest.fixture
def started(tmp_path):
    def parameters(declared, template, payload, **deploy):
        deploy["triggers"] = [{"expect": ["pushed"], "args": {"a": template}}]
        steps = [{"id": "s", "run": "true"}]
        pipeline = {
            "name": "m",
            "args": {"a": declared},
            "deploy": deploy,
            "steps": steps,
        }
        (file := tmp_path / "main.yaml").write_text(
            json.dumps(pipeline, ensure_ascii=False), "utf-8"
        )
        described = describe(Program(file))
        assert described["enforce_parameter_schema"] is False
        event = ReceivedEvent(
            id=ID,
            occurred=datetime.now(UTC),
            event="pushed",
            resource={"prefect.resource.id": "repository"},
            payload=payload,
        )
        fired = SimpleNamespace(
            automation=None,
            triggering_event=event,
            triggering_labels={},
            firing=None,
            all_firings=list,
            all_events=list,
        )
        action = RunDeployment(
            source="selected",
            deployment_id=ID,
            parameters=described["triggers"][0]["parameters"],
        )
        return asyncio.run(action.render_parameters(fired))

    return parameters


@pytest.mark.parametrize("payload", [{}, {"x": None}])
@pytest.mark.parametrize(
    ("declared", "template", "value"),
    [
        (TEXT, X, "main"),
        (TEXT, f"release-{X}", "main"),
        (TEXT, "{{ event.payload.x.y | upper }}", "main"),
        (TEXT, "{{ event.payload.get('x') }}!", "main"),
        (TEXT, "{{ event.payload['x'].split('/')[-1] }}", "main"),
        (TEXT, "{{ event.payload.x or 'own' }}", "own"),
        (NUMBER, "{{ event.payload.x + 1 }}", 1),
        ({"default": 'a "{b}" \\ 😀'}, X, 'a "{b}" \\ 😀'),
        ({"type": "number"}, X, None),
    ],
)
def test_a_null_or_missing_field_gives_the_default(
    started, declared, template, value, payload
):
    assert started(declared, template, payload) == {"a": value}


def test_the_deployments_own_argument_comes_before_the_default(started):
    assert started(TEXT, X, {}, args={"a": "staging"}) == {"a": "staging"}


@pytest.mark.parametrize(
    ("kind", "template", "sent", "value"),
    [
        ("string", X, 'a "b" <c>\n{{ d }}', 'a "b" <c>\n{{ d }}'),
        ("string", X, 7, "7"),
        ("string", X, "", ""),
        ("string", f'v"{X}', 1, 'v"1'),
        ("string", "{{ event.id }}", 1, str(ID)),
        ("string", "{{ event.payload.y | default('own') }}", 1, "own"),
        ("boolean", X, False, False),
        ("number", X, 0, 0),
        ("number", X, "many", "many"),
        ("object", X, {"k": [True, None]}, {"k": [True, None]}),
        ("object", "{{ event.payload.x | tojson }}", [1], [1]),
        ("object", {"k": [X]}, 2, {"k": [2]}),
    ],
)
def test_a_value_arrives_as_it_was_sent(started, kind, template, sent, value):
    assert started({"type": kind}, template, {"x": sent}) == {"a": value}


@pytest.mark.parametrize(
    ("kind", "template"), [("string", f"v{X}"), ("object", X), ("object", {"k": X})]
)
def test_a_required_argument_with_no_value_names_its_field(started, kind, template):
    parameters = started({"type": kind, "required": True}, template, {"x": None})
    with pytest.raises(UserError, match=r'event\.payload\.x, which the argument "a"'):
        refuse_lacking_fields(parameters)
