"""A registry that holds one image, for an engine with no network: registry.py LAYER.tar PORT."""

import hashlib
import json
import os
import platform
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

TYPE = "application/vnd.docker.distribution.manifest.v2+json"
blobs = {}


def described(data, kind):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    blobs[digest] = data
    return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}


layer = described(Path(sys.argv[1]).read_bytes(), "image.rootfs.diff.tar.gzip")
machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
settings = {"os": "linux", "architecture": machine, "rootfs": rootfs, "config": {"Env": ["OWN=1"]}}
config = described(json.dumps(settings).encode(), "container.image.v1+json")
manifest = json.dumps({"schemaVersion": 2, "mediaType": TYPE, "config": config, "layers": [layer]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = blobs.get(self.path.rpartition("/")[2], manifest.encode())
        self.send_response(404 if "missing" in self.path else 200)
        self.send_header("content-type", TYPE)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


server = HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
os.write(1, b"listening\n")
server.serve_forever()
