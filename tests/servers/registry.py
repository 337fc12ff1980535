"""A stand-in for Confluent's Schema Registry on loopback: the part of its API that clients use."""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def failure(status, code=None):
    return status, {"error_code": code or status, "message": "It failed"}


class Registry:
    """Set `answer` to a status and a body to give it to every request, or to () to hang up."""

    def __init__(self, authorization):
        self.authorization, self.answer = authorization, None
        self.schemas, self.subjects, self.asked = [], {}, []

    def register(self, subject, schema):
        """`schema` is the body of the request. The same one always gets the same id."""
        schema = {
            key: schema[key] for key in ("schema", "schemaType", "references") if key in schema
        }
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(schema)))
        entry = next((each for each in self.schemas if each["guid"] == guid), None)
        if not entry:
            self.schemas.append(entry := schema | {"id": len(self.schemas) + 1, "guid": guid})
        versions = self.subjects.setdefault(subject, [])
        versions += [entry] * (entry not in versions)
        return entry | {"subject": subject, "version": versions.index(entry) + 1}

    def frame(self, schema, **more):
        """Register a schema, and give the bytes that its messages begin with."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return self.register("any", {"schema": text, **more})["id"].to_bytes(5)

    def respond(self, path, body, authorization):
        self.asked.append(path)
        if self.answer is not None:
            return self.answer
        if self.authorization and authorization != self.authorization:
            return failure(401)
        match [unquote(part) for part in urlsplit(path).path.split("/")[1:]]:
            case ["subjects", subject] | ["subjects", subject, "versions"] if body:
                return 200, self.register(subject, json.loads(body))
            case ["subjects", subject, "versions", version]:
                if found := self.subjects.get(subject, [])[int(version) - 1 :]:
                    return 200, found[0] | {"subject": subject, "version": int(version)}
                return failure(404, 40401)
            case ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["schemas", "ids" | "guids" as kind, key]:
                found = [each for each in self.schemas if str(each[kind[:-1]]) == key]
                return (200, found[0]) if found else failure(404, 40403)
        return failure(404)


@contextlib.contextmanager
def running_registry(tls=None, authorization=None):
    registry = Registry(authorization)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if answer := registry.respond(self.path, sent, self.headers["Authorization"]):
                status, body = answer
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        registry.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield registry
        finally:
            server.shutdown()
