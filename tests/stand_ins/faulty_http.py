"""A small, quick HTTP/1.1 server on loopback that adds latency and fails on request."""

import asyncio
import contextlib
import http.client
import random
import socket
import struct
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

# The first four strike before a request takes effect, and the rest after.
FAULTS = ("429", "503", "reset", "stall", "stall_in_body", "short", "corrupt", "lost_reply")
# One more, "flip", is "corrupt" for any reply, even one that the storage client cannot check.


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes = b""


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    chunked: bool = False
    checksummed: bool = False  # Whether a client has the means to notice a flipped bit.

    def encode(self, body):
        head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        if self.chunked:
            head += "Transfer-Encoding: chunked\r\n"
            body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        else:
            head += f"Content-Length: {len(body)}\r\n"
        return f"HTTP/1.1 {self.status} Status\r\n{head}\r\n".encode() + body


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def seeded_faults(share, seed=0):
    """A `choose_fault` that fails `share` of all requests, taking the kinds in turn."""
    # Dice for each method, so that how reads and writes interleave changes nothing.
    dice = defaultdict(lambda: random.Random(seed))
    turns = Counter()

    def choose(request):
        if dice[request.method].random() >= share:
            return None
        turns[request.method] += 1
        return FAULTS[-turns[request.method] % len(FAULTS)]

    return choose


def scripted_faults(method, *faults):
    """A `choose_fault` that deals these out to the next requests with this method."""
    script = iter(faults)
    return lambda request: next(script, None) if request.method == method else None


class FaultyServer:
    """Serves `respond` from a thread of its own until closed."""

    def __init__(self, latency=0.0, tls=None):
        self.latency = latency
        self.choose_fault = lambda request: None
        self.faults = Counter()  # By method and kind.
        self.requests = []  # Without their bodies.
        self.connections = 0
        self.most_in_flight = 0
        self.busy = set()
        self.transports = set()
        self.loop = asyncio.new_event_loop()
        self.down = None  # The fault that every request meets, during an outage.
        self._tls = tls
        # Keeps the port ours while nothing listens on it.
        self._port = socket.socket()
        self._port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port.bind(("127.0.0.1", 0))
        self.loop.run_until_complete(self._listen())
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port.getsockname()[1]}"
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def respond(self, request):
        raise NotImplementedError

    @contextlib.contextmanager
    def outage(self, fault="503"):
        """Within it, every request meets one of `FAULTS`, or every connection a "refuse"."""
        self.down = fault
        if fault == "refuse":
            asyncio.run_coroutine_threadsafe(self._hang_up(), self.loop).result()
        try:
            yield
        finally:
            self.down = None
            if fault == "refuse":
                asyncio.run_coroutine_threadsafe(self._listen(), self.loop).result()

    def start_outage(self, seconds, fault="503"):
        """Every request meets one of `FAULTS` for a time. May be called from `choose_fault`."""
        self.down = fault
        self.loop.call_soon_threadsafe(self.loop.call_later, seconds, setattr, self, "down", None)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._hang_up(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
        self._port.close()

    async def _listen(self):
        self._server = await self.loop.create_server(
            lambda: Connection(self), *self._port.getsockname(), backlog=2048, ssl=self._tls
        )

    async def _hang_up(self):
        self._server.close()
        for transport in list(self.transports):
            transport.abort()


class Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server = server
        self.buffer = bytearray()
        self.request = None

    def connection_made(self, transport):
        self.transport = transport
        self.server.connections += 1
        self.server.transports.add(transport)

    def connection_lost(self, error):
        self.server.transports.discard(self.transport)
        self.server.busy.discard(self)

    def data_received(self, data):
        self.buffer += data
        if self.request is None:
            end = self.buffer.find(b"\r\n\r\n")
            if end < 0:
                return
            self.request = self.parse_head(self.buffer[:end].decode("ascii"))
            del self.buffer[: end + 4]
        if len(self.buffer) < int(self.request.headers.get("content-length", 0)):
            return
        request, self.request = self.request, None
        request.body, self.buffer = bytes(self.buffer), bytearray()
        server = self.server
        server.busy.add(self)
        server.most_in_flight = max(server.most_in_flight, len(server.busy))
        server.loop.call_later(server.latency, self.answer, request)

    @staticmethod
    def parse_head(head):
        first, *lines = head.split("\r\n")
        method, target, _ = first.split(" ")
        path, _, query = target.partition("?")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        return Request(method, path, dict(parse_qsl(query, errors="strict")), headers)

    def answer(self, request):
        server = self.server
        server.busy.discard(self)
        fault = server.down or server.choose_fault(request)
        if fault in ("429", "503"):
            reply = Reply(int(fault), b"Try again later.")
        elif fault in ("reset", "refuse", "stall"):
            reply = None
        else:
            if fault == "corrupt" and request.method == "PUT" and self.is_whole_upload(request):
                request.body = flip_a_bit(request.body)
            reply = server.respond(request)
        request.body = b""
        server.requests.append(request)
        if fault:
            server.faults[request.method, fault] += 1
        if not self.transport.is_closing():
            self.send(reply, fault)

    @staticmethod
    def is_whole_upload(request):
        size = len(request.body)
        return request.headers.get("content-range") == f"bytes 0-{size - 1}/{size}"

    def send(self, reply, fault):
        if fault in ("reset", "refuse", "lost_reply"):
            no_linger = struct.pack("ii", 1, 0)
            connection = self.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            self.transport.abort()
        elif fault in ("short", "stall_in_body"):
            message = reply.encode(reply.body)
            cut = len(reply.body) // 2 if len(reply.body) > 1 else len(message)
            self.transport.write(message[:-cut])
            if fault == "short":
                self.transport.close()
        elif fault == "corrupt" and reply.body.startswith(b"{") and not reply.checksummed:
            self.transport.write(reply.encode(b"?" + reply.body[1:]))
        elif fault in ("corrupt", "flip") and reply.body and (reply.checksummed or fault == "flip"):
            self.transport.write(reply.encode(flip_a_bit(reply.body)))
        elif fault != "stall":
            self.transport.write(reply.encode(reply.body))


class Gateway(FaultyServer):
    """Passes requests on to another server, except during an outage."""

    def __init__(self, upstream):
        super().__init__()
        self._upstream = urlsplit(upstream).netloc
        self._back_at = 0
        self.choose_fault = lambda request: "503" if time.monotonic() < self._back_at else None

    def fail_for(self, seconds):
        self._back_at = time.monotonic() + seconds

    def respond(self, request):
        target = f"{request.path}?{urlencode(request.query)}"
        with contextlib.closing(http.client.HTTPConnection(self._upstream)) as connection:
            connection.request(request.method, target, request.body, request.headers)
            reply = connection.getresponse()
            framing = ("Content-Length", "Transfer-Encoding")
            headers = {name: value for name, value in reply.getheaders() if name not in framing}
            return Reply(reply.status, reply.read(), headers)
