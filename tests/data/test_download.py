"""Tests of dataset downloads, against a local HTTP server."""

import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from typing import override

import pytest

import cascnet
from cascnet.cli.main import main
from cascnet.data.download import _download_file


class MirrorRequestHandler(SimpleHTTPRequestHandler):
    """Serve a directory, but truncate the responses for the dataset `android`."""

    @override
    def do_GET(self):
        if "android" in self.path:
            self.send_response(200)
            self.send_header("Content-Length", "100")
            self.end_headers()
            self.wfile.write(b"truncated")
        else:
            super().do_GET()


@pytest.fixture
def mirror_url(tmp_path, monkeypatch):
    """Serve `tmp_path` on a free local port."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(MirrorRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def list_regular_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def write_twitter_archive(mirror_directory, member_name, content):
    (mirror_directory / "twitter1516").mkdir()
    with zipfile.ZipFile(mirror_directory / "twitter1516/HEAD.zip", "w") as archive:
        archive.writestr(member_name, content)


def test_download_fetches_missing_files_and_keeps_existing_files(mirror_url, tmp_path):
    (tmp_path / "seismic").mkdir()
    (tmp_path / "seismic/data.csv").write_text("remote events")
    (tmp_path / "seismic/index.csv").write_text("remote index")
    output_directory = tmp_path / "data/seismic"
    output_directory.mkdir(parents=True)
    (output_directory / "index.csv").write_text("local index")

    arguments = ["download", "SEISMIC", "--mirror", mirror_url, "--folder", f"{tmp_path}/data"]
    assert main(arguments) == 0
    contents = {file.name: file.read_text() for file in output_directory.iterdir()}
    assert contents == {"data.csv": "remote events", "index.csv": "local index"}


def test_download_extracts_archive_to_readable_directory(mirror_url, tmp_path):
    tree = "['ROOT', 'ROOT', '0.0']->['1', '5', '0.0']"
    write_twitter_archive(tmp_path, "set/twitter15/tree/5.txt", tree)
    output_directory = cascnet.download("twitter1516", tmp_path / "data", mirror_url)
    assert cascnet.read(output_directory).ids.tolist() == [5]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("hepph", "404"), ("android", "closed before"), ("weibo", "Xovee/casflow"), ("x", "hepph")],
)
def test_failed_download_reports_cause_and_leaves_no_file(
    mirror_url, tmp_path, name, expected_message
):
    with pytest.raises(cascnet.CascnetError, match=expected_message):
        cascnet.download(name, tmp_path / "data", mirror_url)
    assert not list_regular_files(tmp_path)


@pytest.mark.parametrize("content", ["", "\n<!DOCTYPE html><title>Sign in</title>"])
def test_download_rejects_web_page_and_empty_response(mirror_url, tmp_path, content):
    (tmp_path / "seismic").mkdir()
    for file_name in ("data.csv", "index.csv"):
        (tmp_path / "seismic" / file_name).write_text(content)
    with pytest.raises(cascnet.CascnetError, match="web page"):
        cascnet.download("seismic", tmp_path / "data", mirror_url)
    assert not list_regular_files(tmp_path / "data")


def test_download_rejects_checksum_mismatch(mirror_url, tmp_path):
    (tmp_path / "remote.gz").write_bytes(gzip.compress(b"1 2"))
    url = f"{mirror_url}/remote.gz"
    output_path = tmp_path / "local.gz"
    with pytest.raises(cascnet.CascnetError, match="checksum"):
        _download_file(url, output_path, hashlib.sha256(b"1 3").hexdigest())
    assert not output_path.exists()

    _download_file(url, output_path, hashlib.sha256(b"1 2").hexdigest())
    assert gzip.decompress(output_path.read_bytes()) == b"1 2"


def test_interrupted_extraction_leaves_no_truncated_file(mirror_url, tmp_path, monkeypatch):
    def extract_partially_and_raise(archive, directory):
        Path(directory, "5.txt").write_text("trunc")
        raise KeyboardInterrupt

    write_twitter_archive(tmp_path, "5.txt", "complete")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(zipfile.ZipFile, "extractall", extract_partially_and_raise)
        cascnet.download("twitter1516", tmp_path / "data", mirror_url)
    output_directory = cascnet.download("twitter1516", tmp_path / "data", mirror_url)
    assert (output_directory / "5.txt").read_text() == "complete"
