"""An S3 server on loopback. A test module takes it with `from s3server import bucket, s3_server`.

The client is set up through the environment, so child processes and Dask workers started afterwards find it too.
"""

import itertools
import logging
import os
import threading
from pathlib import Path

import pytest

SECRET_KEY = "dummy-secret-key"
_bucket_numbers = itertools.count()


class Bucket:
    """`url` is s3://name. `requests` has the (method, path, query, bytes sent back) of all that the server saw."""

    def __init__(self, server):
        import s3fs

        self.endpoint, self.requests = server.endpoint, server.requests
        self.name = f"bucket-{next(_bucket_numbers)}"
        self.url = f"s3://{self.name}"
        self.fs = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        self.fs.mkdir(self.name)

    def upload(self, folder, prefix):
        """Copies a local folder to `prefix`, and returns its URL."""
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        self.fs.pipe({f"{self.name}/{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in files})
        self.requests.clear()
        return f"{self.url}/{prefix}"


class Server:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        self._app = DomainDispatcherApplication(create_backend_app)
        self.requests = []
        self.http = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"

    def _serve(self, environ, start_response):
        body = b"".join(self._app(environ, start_response))
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"], len(body)))
        return [body]


@pytest.fixture(scope="module")
def s3_server():
    s3fs = pytest.importorskip("s3fs")
    pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    threading.Thread(target=server.http.serve_forever, args=(0.01,), daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": server.endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # a cached client would keep another module's endpoint
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
    server.http.shutdown()
    server.http.server_close()


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)
