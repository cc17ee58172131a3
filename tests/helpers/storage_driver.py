"""The C++ Storage interface, driven from Python through storage_driver.cc."""

import io
import json
import subprocess

from support import ROOT

BUILT = ROOT / "build/cpp/shardline/storage"


class StorageError(Exception):
    """Reads "KIND: message"."""


class Driver:
    """One process, which takes the environment as it is at the first call."""

    def __init__(self, scratch):
        self.file = scratch / "content"
        self.arguments = []
        self.process = None

    def call(self, verb, **command):
        self.process = self.process or subprocess.Popen(
            [BUILT / "storage_driver", *self.arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,  # Anything logged spoils the answer, and so fails the test.
            text=True,
        )
        command.update(verb=verb, file=str(self.file))
        print(json.dumps(command), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise StorageError(f"{answer['error']}: {answer['message']}")
        return answer["result"]

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def list(self, path, **options):
        return self.call("list", path=path, **options)

    def stat(self, path):
        return self.call("stat", path=path)

    def write(self, path, content):
        self.file.write_bytes(content)
        return self.call("write", path=path)

    def read_all(self, reads):
        self.call("start_reads", reads=reads)
        sizes = self.call("finish_reads")
        content = io.BytesIO(self.file.read_bytes())
        return [content.read(size) for size in sizes]

    def read(self, path, **options):
        return self.read_all([{"path": path, **options}])[0]

    def read_blocks(self, path):
        self.call("read_blocks", path=path)
        return self.file.read_bytes()
