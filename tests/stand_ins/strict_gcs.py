"""A Cloud Storage stand-in that holds clients to the JSON API's rules, and can misbehave.

fake-gcs-server is the independent check. This one adds what that lacks: resumed uploads,
preconditions, empty pages, credentials, requester pays, latency and seeded faults.
"""

import base64
import bisect
import gzip
import itertools
import json
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

import google_crc32c

from faulty_http import FaultyServer, Reply

QUANTUM = 256 << 10
ROUTE = re.compile(r"(/upload|/download)?/storage/v1/b/([^/]+)/o(?:/([\w.~%-]+))?", re.ASCII)


def crc32c(data):
    return base64.b64encode(google_crc32c.value(data).to_bytes(4, "big")).decode()


def as_json(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def refuse(status, message):
    return as_json({"error": {"code": status, "message": message}}, status)


@dataclass
class Blob:
    name: str
    data: bytes
    generation: int
    encoding: str | None = None
    # The service inflates some content types whatever the client accepts.
    always_inflated: bool = False

    def __post_init__(self):
        self.crc32c = crc32c(self.data)

    def resource(self):
        resource = {
            "name": self.name,
            "size": str(len(self.data)),
            "generation": str(self.generation),
            "crc32c": self.crc32c,
        }
        if self.encoding:
            resource["contentEncoding"] = self.encoding
        return resource


@dataclass
class Session:
    bucket: str
    name: str
    generation: str | None  # The one that must be there, or 0 for none.
    data: bytearray = field(default_factory=bytearray)
    outcome: Reply | None = None


class StrictGcs(FaultyServer):
    def __init__(self, **options):
        self.buckets = {}
        self.sessions = {}
        self.tokens = None  # A set of those accepted, or None to ask for none.
        self.forbidden = False
        self.payer = None  # The project that requests must name.
        self.empty_pages = True  # Every other page of a listing is empty.
        self.keeps_at_most = None  # Bytes of each chunk.
        self.checks_name_early = False  # Whether the 412 comes when an upload starts.
        self.violations = []
        self.bytes_served = 0
        self._ids = itertools.count(1_700_000_000_000_000)
        super().__init__(**options)

    def put(self, bucket, name, data, **options):
        blob = self.buckets[bucket][name] = Blob(name, data, next(self._ids), **options)
        return blob

    def respond(self, request):
        if asked := re.fullmatch(r"/storage/v1/b/([^/]+)", request.path):  # By Google's client.
            return as_json({"name": asked[1], "location": "US"})
        path, _, copy = request.path.partition("/rewriteTo")
        route = ROUTE.fullmatch(path)
        if not route:
            return self._violation(f"bad or badly escaped path {request.path}")
        if "upload_id" in request.query:
            return self._resume(request)
        if refusal := self._check_access(request):
            return refusal
        bucket, name = route[2], unquote(route[3] or "", errors="strict")
        if bucket not in self.buckets:
            return refuse(404, "The specified bucket does not exist.")
        if request.method == "POST" and not copy:
            return self._start_upload(bucket, request)
        if not name:
            return self._list(self.buckets[bucket], request.query)
        blob = self.buckets[bucket].get(name)
        if not blob:
            return refuse(404, f"No such object: {bucket}/{name}")
        if int(request.query.get("ifGenerationMatch", blob.generation)) != blob.generation:
            return self._precondition_failed()
        if copy:
            return self._rewrite(blob, ROUTE.fullmatch(f"/storage/v1{copy}"), request)
        if request.method == "DELETE":
            del self.buckets[bucket][name]
            return Reply(204)
        if request.query.get("alt") == "media":
            return self._download(blob, request.headers)
        return as_json(blob.resource())

    def _rewrite(self, blob, target, request):
        """It always takes two requests, as a large object's does."""
        if request.method != "POST" or not target:
            return self._violation(f"bad rewrite {request.path}")
        if request.query.get("rewriteToken") != "half+/=":
            return as_json({"done": False, "rewriteToken": "half+/="})
        made = self.put(target[2], unquote(target[3], errors="strict"), blob.data)
        return as_json({"done": True, "resource": made.resource()})

    def _violation(self, message):
        self.violations.append(message)
        return refuse(400, message)

    def _precondition_failed(self):
        return refuse(412, "At least one of the pre-conditions you specified did not hold.")

    def _check_access(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.tokens is not None and token not in self.tokens:
            return refuse(401, "Invalid Credentials")
        if self.forbidden:
            return refuse(403, "The caller does not have access.")
        if self.payer and request.query.get("userProject") != self.payer:
            return refuse(400, "Bucket is a requester pays bucket but no user project provided.")
        return None

    def sorted_names(self, blobs):
        return sorted(blobs)

    def _list(self, blobs, query):
        token = query.get("pageToken", "full+/=")
        kind, _, after = token.partition("+/=")  # Characters that a client must escape.
        if kind == "empty":
            return as_json({"nextPageToken": f"full+/={after}"})
        prefix, end = query.get("prefix", ""), query.get("endOffset")
        names = self.sorted_names(blobs)
        at = bisect.bisect_left(names, max(prefix, query.get("startOffset", ""), after))
        page = {}
        for _ in range(min(int(query.get("maxResults", 1000)), 1000)):
            if at == len(names) or not names[at].startswith(prefix) or (end and names[at] >= end):
                return as_json(page)
            slash = names[at].find("/", len(prefix)) if "delimiter" in query else -1
            if slash < 0:
                page.setdefault("items", []).append(blobs[names[at]].resource())
                at += 1
            else:
                page.setdefault("prefixes", []).append(names[at][: slash + 1])
                at = bisect.bisect_left(names, names[at][:slash] + chr(ord("/") + 1))
        if at < len(names) and "nextPageToken" in query.get("fields", "nextPageToken"):
            page["nextPageToken"] = f"{'empty' if self.empty_pages else 'full'}+/={names[at]}"
        return as_json(page)

    def _download(self, blob, asked):
        headers = {
            "X-Goog-Generation": blob.generation,
            "X-Goog-Hash": f"md5=1B2M2Y8AsgTpgAmY7PhCfg==, crc32c={blob.crc32c}",
            "X-Goog-Stored-Content-Encoding": blob.encoding or "identity",
        }
        if blob.encoding == "gzip":
            if blob.always_inflated or "gzip" not in asked.get("accept-encoding", ""):
                return Reply(200, gzip.decompress(blob.data), headers, chunked=True)
            headers["Content-Encoding"] = "gzip"
        status, body, size = 200, blob.data, len(blob.data)
        if "range" in asked:
            first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", asked["range"]).groups()
            first, last = int(first), min(int(last or size), size - 1)
            if first >= size:
                return Reply(416, headers={"Content-Range": f"bytes */{size}"})
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
            status, body = 206, body[first : last + 1]
        self.bytes_served += len(body)
        return Reply(status, body, headers, checksummed=len(body) == size)

    def _start_upload(self, bucket, request):
        if request.query.get("uploadType") != "resumable":
            return self._violation("only resumable uploads are served")
        name = request.query.get("name") or json.loads(request.body)["name"]
        session = Session(bucket, name, request.query.get("ifGenerationMatch"))
        if self.checks_name_early and self._is_refused(session):
            return self._precondition_failed()
        upload_id = str(next(self._ids))
        self.sessions[upload_id] = session
        url = f"{self.url}{request.path}?uploadType=resumable&upload_id={upload_id}"
        return Reply(200, headers={"Location": url})

    def _is_refused(self, session):
        blob = self.buckets[session.bucket].get(session.name)
        return session.generation not in (None, str(blob.generation if blob else 0))

    def _resume(self, request):
        session = self.sessions.get(request.query["upload_id"])
        if not session:
            return refuse(410, "The upload is gone.")
        if session.outcome:
            return session.outcome
        if request.method == "DELETE":
            del self.sessions[request.query["upload_id"]]
            return Reply(499)

        stated = request.headers.get("content-range", "")
        match = re.fullmatch(r"bytes (?:\*|(\d+)-(\d+))/(?:\*|(\d+))", stated)
        if not match:
            return self._violation(f"bad Content-Range {stated}")
        first, last, total = (number and int(number) for number in match.groups())
        if len(request.body) != (0 if first is None else last + 1 - first):
            return self._violation(f"{len(request.body)} bytes sent as {stated}")
        if first is not None:
            if first != len(session.data):
                return self._violation(f"{stated} sent when {len(session.data)} bytes are stored")
            if last + 1 != total and len(request.body) % QUANTUM:
                return self._violation(f"{stated} is not a multiple of 256 KiB")
            session.data += request.body[: self.keeps_at_most]
        if len(session.data) == total:
            session.outcome = self._finish_upload(session, request.headers.get("x-goog-hash"))
            return session.outcome
        kept = {"Range": f"bytes=0-{len(session.data) - 1}"} if session.data else {}
        return Reply(308, headers=kept)

    def _finish_upload(self, session, stated_hash):
        data, session.data = bytes(session.data), bytearray()
        if stated_hash is None:
            return self._violation("the last request of an upload has no X-Goog-Hash")
        if stated_hash != f"crc32c={crc32c(data)}":
            return refuse(400, "Provided CRC32C doesn't match calculated CRC32C.")
        if self._is_refused(session):
            return self._precondition_failed()
        return as_json(self.put(session.bucket, session.name, data).resource())
