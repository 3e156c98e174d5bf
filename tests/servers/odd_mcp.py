"""An MCP server of the 2025-06-18 protocol, written without the SDK so that it can say what the SDK would not.

Run as a program, it serves over stdio the tools that one file lists, and logs its calls to another.
A call is answered with its own argument `reply`, or else with the server's process id.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def answer(request, tools):
    params = request.get("params", {})
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] == "initialize":
        about = {"name": "odd", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif request["method"] == "tools/list":  # one tool a page
        at = int(params.get("cursor", 0))
        reply = {"result": {"tools": tools[at : at + 1]}}
        if tools[at + 1 :]:
            reply["result"]["nextCursor"] = str(at + 1)
    elif request["method"] == "tools/call":
        reply = params["arguments"].get("reply", {"result": {"content": [{"type": "text", "text": str(os.getpid())}]}})
        if "backwards" in params["arguments"]:  # so that it can say what the call does not hold
            reply = json.loads(params["arguments"]["backwards"][::-1])
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        arguments = request.get("params", {}).get("arguments", {})
        if server.token and self.headers["authorization"] != server.token:
            self.respond(401)
        elif request["method"] == "initialize":
            server.sessions += 1
            server.session = str(server.sessions)
            self.respond(200, answer(request, server.tools))
        elif not server.session or self.headers["mcp-session-id"] != server.session:
            self.respond(server.no_session)
        elif "id" not in request:
            self.respond(202)
        elif request["method"] != "tools/call":
            self.respond(200, answer(request, server.tools))
        else:
            server.calls.append(arguments)
            if arguments.get("then") == "stop listening":  # after the start of an answer that could be resumed
                server.shutdown()
                server.socket.close()
                self.respond(200, "id: 1\nretry: 1\ndata:\n\n", "text/event-stream")
            elif "status" in arguments:
                self.respond(arguments["status"], "<p>Hm</p>", "text/html")
            elif arguments.get("then") != "hang up":
                self.respond(200, f"data: {answer(request, server.tools)}\n\n", "text/event-stream")

    def do_GET(self):
        self.respond(405)

    do_DELETE = do_GET

    def respond(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        if self.server.session:
            self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def over_http(*tools):
    """Yields the server, on a thread. Set its `session` to None to expire it, and `token` to ask for one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(tools=list(tools), calls=[], session=None, sessions=0, no_session=404, token=None)
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def over_stdio(tools_file, log_file):
    tools = json.loads(Path(tools_file).read_text())
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "tools/call":
            with Path(log_file).open("a") as log:
                print(request["params"]["name"], file=log)
            then = request["params"]["arguments"].get("then")
            if then == "crash":
                os._exit(1)
            if then == "say nothing":
                continue
        if "id" in request:
            print(answer(request, tools), flush=True)


if __name__ == "__main__":
    over_stdio(*sys.argv[1:3])
