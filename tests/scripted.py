"""An OpenAI-compatible server on loopback, with a scripted writer and a scripted judge."""

import json
import random
import re
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPICS = ["baker", "sailor", "pianist", "surgeon", "farmer", "lawyer", "miner", "painter"]
FAULTS = ["429", "500", "drop", "hang", "error in 200"]


def quoted(prompt):
    """The texts that a judge's prompt holds as data."""
    return [json.loads(text) for text in re.findall(r'^(?:[\w ]+:|\d+\.) (".*")$', prompt, re.M)]


def kind_of(body):
    prompt = body["messages"][0]["content"]
    for kind, start in (
        ("quality", "Rate how"),
        ("domains", "An analogy carries"),
        ("clusters", "Sort the"),
    ):
        if prompt.startswith(start):
            return kind
    return "probe" if "surprising" in prompt else "generation"


def topic_of(text):
    return next((topic for topic in TOPICS if topic in text), "other")


def default_reply(body):
    prompt, kind = body["messages"][0]["content"], kind_of(body)
    if kind == "quality":
        return str(2 + zlib.crc32(quoted(prompt)[1].encode()) % 4)
    if kind == "domains":
        return json.dumps({"source_domain": "life", "target_domain": topic_of(quoted(prompt)[1])})
    if kind == "clusters":
        groups = {}
        for number, text in enumerate(quoted(prompt), 1):
            groups.setdefault(topic_of(text), []).append(number)
        return json.dumps(groups)
    seed = body.get("seed")
    rng = random.Random(None if seed is None else f"{body['model']}{prompt}{seed}")
    topics = TOPICS[: 3 + zlib.crc32(body["model"].encode()) % 6]

    def sentence(topic):
        return f"The {topic} waited {rng.randrange(10**6)} days for {rng.choice(['rain', 'luck', 'news'])}."

    if count := re.match(r"(Write|Name) (\d+) ", prompt):
        items = [rng.choice(topics) for _ in range(int(count[2]))]
        lines = items if count[1] == "Name" else map(sentence, items)
        return "Here you are:\n" + "".join(f"{n}. {line}\n" for n, line in enumerate(lines, 1))
    domain = re.search(r"^(?:Domain|Subject): (.*)\n\w+:\Z", prompt, re.M)
    return sentence(domain[1] if domain else rng.choice(topics))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def send(self, status, payload, **headers):
        data = json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for start in range(0, len(data), step := 1 if self.server.trickle else len(data)):
            self.wfile.write(data[start : start + step])
            time.sleep(self.server.trickle)

    def do_GET(self):
        self.server.headers.append(self.headers)
        models = [{"id": name, "owned_by": self.server.owner} for name in ("writer", "judge")]
        self.send(200, self.server.listing or {"data": models})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.headers.append(self.headers)
            fault = server.rng.choice(FAULTS) if server.rng.random() < server.failure_rate else None
            server.faults.append(fault)
        time.sleep(server.delay + (fault == "hang") * 3)
        if fault in ("drop", "hang"):
            self.close_connection = True
        elif fault == "error in 200":
            self.send(200, {"error": {"code": 502, "message": "provider down"}})
        elif fault:
            self.send(
                int(fault),
                {"error": {"message": "busy"}},
                **{"Retry-After": 0.2} if fault == "429" else {},
            )
        elif isinstance(reply := server.reply(body), tuple):
            self.send(reply[0], {"error": {"message": reply[1]}})
        elif isinstance(reply, dict):
            self.send(200, reply)
        else:
            choice = {
                "index": 0,
                "message": {"content": reply},
                "finish_reason": "stop" if reply else "length",
            }
            usage = {"prompt_tokens": 10, "completion_tokens": len((reply or "").split())}
            self.send(
                200, {"model": server.served or body["model"], "choices": [choice], "usage": usage}
            )


class ScriptedServer(ThreadingHTTPServer):
    """`reply` maps a request's body to a text, to None, to a whole payload, or to an HTTP status
    and a message."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.judge = f"judge_model=judge,judge_base_url={self.url}"
        self.reply, self.owner, self.served = default_reply, "nobody", None
        self.delay = self.failure_rate = self.trickle = 0
        self.listing = None
        self.requests, self.headers, self.faults = [], [], []
        self.lock, self.rng = threading.Lock(), random.Random(0)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        """A client that was killed is no fault of the server's."""

    def asked(self, *kinds):
        return [body for body in self.requests if kind_of(body) in kinds]

    def script(self, **by_kind):
        """Answer these kinds of request in another way."""
        self.reply = lambda body: by_kind.get(kind_of(body), default_reply)(body)
