"""An MCP server on loopback that keeps sessions, and bends the rules as real ones do."""

import json
import uuid

from tests.support.doubles import _Double


def tool(name, schema=None, **more):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **more}


class OddMcpServer(_Double):
    """`pages` maps a cursor to its tools and the next cursor. `on_call` gives a result."""

    def __init__(self, pages, on_call=lambda arguments: {"content": []}):
        self.pages, self.on_call = pages, on_call
        self.sessions, self.calls, self.cursors = set(), [], []
        # The status for a session that it does not know, and one for every request.
        self.lost_status, self.status = 404, None

    def serve(self, request):
        message = json.loads(request.body() or "{}")
        method, params = message.get("method"), message.get("params") or {}
        session = request.headers.get("Mcp-Session-Id")
        if self.status or request.command != "POST":
            return request.reply(self.status or 405)
        if method == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
        if session not in self.sessions:
            return request.reply(self.lost_status, b"No valid session ID provided")
        if "id" not in message:
            return request.reply(202)
        answer = {"jsonrpc": "2.0", "id": message["id"], **self._answer(method, params)}
        if answer.get("result", {}) is None:
            return request.connection.close()
        headers = {"Content_Type": "application/json", "Mcp_Session_Id": session}
        return request.reply(200, json.dumps(answer).encode(), **headers)

    def _answer(self, method, params):
        if method == "initialize":
            about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            return {"result": about | {"serverInfo": {"name": "odd", "version": "1"}}}
        if method == "tools/call":
            self.calls.append(params.get("arguments"))
            return {"result": self.on_call(params.get("arguments"))}
        self.cursors.append(cursor := params.get("cursor"))
        if cursor not in self.pages:
            return {"error": {"code": -32602, "message": "Invalid cursor"}}
        tools, following = self.pages[cursor]
        more = {} if following is None else {"nextCursor": following}
        return {"result": {"tools": tools, **more}}
