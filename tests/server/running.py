"""The real command, on a free port of this machine."""

import os
import re
import subprocess
import sys
import tempfile

import requests

from tests.server.town import url

MOST_FILES = 400


class Server:
    def __init__(self, *arguments, **environment):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed at exit)
        own = {name: value for name, value in os.environ.items() if name != "GEOENGINE_TOKEN"}
        command = [sys.executable, "-m", "geoengine", "serve", "--port", "0", *map(str, arguments)]
        command = ["sh", "-c", f'ulimit -n {MOST_FILES}; exec "$@"', "sh", *command]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self._log, text=True, env=own | environment
        )
        self.session = requests.Session()
        self.session.trust_env = False

    def __enter__(self):
        found = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        if not found:
            self.__exit__()
            raise AssertionError(self.errors)
        self.address, self.port = found[0], int(found[1])
        return self

    def __exit__(self, *_):
        self.session.close()
        self.process.terminate()
        try:
            self.process.communicate(timeout=90)
        finally:
            self.process.kill()
        with self._log:
            self._log.seek(0)
            self.errors = re.sub("Compiling kernels.*\n", "", self._log.read())

    def send(self, method, path, **options):
        return self.session.request(method, self.address + path, timeout=200, **options)

    def get(self, path, **query):
        return self._read(self.send("GET", path, params=query))

    def post(self, path, body, **options):
        return self._read(self.send("POST", path, json=body, **options))

    def ask(self, service, *points, **query):
        """Ask about points of the town, given in metres."""
        return self.get(url(service, *points), **query)

    @staticmethod
    def _read(response):
        reply = response.json()
        assert (response.status_code == 200) == (reply["code"] == "Ok"), reply
        assert response.status_code < 500
        return reply
