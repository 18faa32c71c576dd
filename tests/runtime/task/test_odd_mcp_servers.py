"""MCP servers that restart, refuse, or answer in ways that the usual ones do not."""

import re
from contextlib import ExitStack

import pytest
from mcp import types

from squadron_gen.common.errors import UserError
from squadron_gen.common.masking import Masker
from squadron_gen.runtime import McpServer
from squadron_gen.runtime.task.tools.mcp import McpConnection
from squadron_gen.runtime.task.tools.mcp_results import output_of
from squadron_gen.runtime.task.tools.property_names import PropertyNames
from tests.support.mcp_pipelines import pipeline
from tests.support.model_server import call
from tests.support.odd_mcp_server import OddMcpServer, tool

A, B = tool("a"), tool("b")
FITS = r"[A-Za-z0-9_.-]{1,64}"


def said(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts], **more}


@pytest.fixture(scope="module")
def listening():
    with OddMcpServer({}) as server:
        yield server


@pytest.fixture
def odd(listening):
    listening.__init__({None: ([A], None)}, lambda _: said("fine"))
    return listening


@pytest.fixture
def connect(odd, tmp_path, short_ca_bundle):
    server = McpServer("odd", url=odd.url)
    with ExitStack() as stack:
        yield lambda: McpConnection(
            server, {}, tmp_path, Masker([]), lambda: None, stack
        )


def test_a_property_that_a_provider_would_refuse_is_renamed_and_mapped_back(
    offline, model, odd
):
    names = ["$top", "filter[name]", "top", "x" * 65]
    schema = {
        "type": "object",
        "properties": {name: {} for name in names},
        "required": names,
    }
    odd.pages = {None: ([tool("find", schema)], None)}

    def respond(seen):
        offered = seen.body["tools"][0]["input_schema"]
        assert all(re.fullmatch(FITS, name) for name in offered["properties"])
        assert offered["required"] == list(offered["properties"])
        numbered = {name: n for n, name in enumerate(offered["properties"])}
        return "Done." if seen.messages[1:] else call("odd__find", **numbered)

    model.respond = respond
    assert offline(pipeline({"odd": {"url": odd.url}})).output == "Done."
    assert odd.calls == [{name: n for n, name in enumerate(names)}]


def test_inner_properties_are_renamed_too_and_values_are_not():
    inner = {"properties": {"$gt": {"default": {"properties": {"$x": 1}}}}}
    refers = {"$ref": "#/$defs/default/properties/$gt"}
    names = PropertyNames({"$defs": {"default": inner}, "properties": {"q": refers}})
    ((name, schema),) = names.schema["$defs"]["default"]["properties"].items()
    assert re.fullmatch(FITS, name) and schema == inner["properties"]["$gt"]
    assert names.schema["properties"]["q"]["$ref"].endswith(f"/properties/{name}")
    assert names.restore({"q": [{name: name}]}) == {"q": [{"$gt": name}]}


@pytest.mark.parametrize(
    ("texts", "data", "given"),
    [
        (["2 rows"], {"rows": [1, 2]}, '2 rows\n{"rows":[1,2]}'),
        ([], {"rows": []}, '{"rows":[]}'),
        (['{"a": 1}'], {"a": 1}, '{"a": 1}'),
        (["7"], {"result": "7"}, "7"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
def test_structured_content_reaches_the_model_once(texts, data, given):
    result = types.CallToolResult.model_validate(said(*texts, structuredContent=data))
    assert output_of(result).text == given


def test_a_result_that_misses_its_schema_is_passed_on(odd, connect):
    schema = {"type": "object", "required": ["id"]}
    odd.pages = {None: ([tool("a", outputSchema=schema)], None)}
    odd.on_call = lambda _: said("made", structuredContent={"key": 1})
    output = connect().call("a", {})
    assert (output.text, output.is_error) == ('made\n{"key":1}', False)


@pytest.mark.parametrize(
    ("pages", "names", "cursors"),
    [
        ({None: ([A], ""), "": ([B], None)}, "ab", [None, ""]),
        ({None: ([A], "")}, "a", [None, ""]),
        ({None: ([A], "1"), "1": ([B], "1")}, "ab", [None, "1"]),
        ({None: ([A], "1"), "1": ([A], "2")}, "a", [None, "1"]),
        ({None: ([], "1"), "1": ([B], None)}, "b", [None, "1"]),
    ],
)
def test_pages_are_followed_until_one_repeats(odd, connect, pages, names, cursors):
    odd.pages = pages
    assert [each.name for each in connect().granted(None)] == list(names)
    assert odd.cursors == cursors


@pytest.mark.parametrize("status", [404, 400])
def test_a_server_that_has_restarted_gets_a_new_session(odd, connect, status):
    odd.lost_status, connection = status, connect()
    for number in range(2):
        odd.sessions.clear()
        output = connection.call("a", {"n": number})
        assert (
            output.text.startswith("fine\n[The server had lost") and not output.is_error
        )
    assert connection.call("a", {"n": 2}).text == "fine"
    assert odd.calls == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_a_call_that_was_cut_off_is_not_repeated_and_the_next_works(odd, connect):
    odd.on_call = lambda arguments: said("fine") if arguments else None
    connection = connect()
    assert connection.call("a", {}).is_error
    assert connection.call("a", {"n": 1}).text == "fine"
    assert odd.calls == [{}, {"n": 1}]


def test_a_refusal_gives_its_status_and_a_hint(odd, connect):
    connection, odd.status = connect(), 401
    hint = r'\(HTTP 401\); check the token in the server\'s "headers"'
    assert re.search(hint, connection.call("a", {}).text)
    with pytest.raises(UserError, match=f"did not start: .*{hint}"):
        connect()
    odd.status = None
    assert connection.call("a", {}).text == "fine"
