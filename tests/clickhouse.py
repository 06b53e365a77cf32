"""Debian's ClickHouse server on loopback, which `make test` unpacks."""

import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PROGRAM = CACHE / "sonde/clickhouse/usr/sbin/clickhouse-server"
PASSWORD = "p:ss w&rd"

CONFIG = """<yandex>
  <listen_host>127.0.0.1</listen_host> <logger><level>warning</level></logger>
  <http_port>{http}</http_port> <https_port>{https}</https_port> <tcp_port>{tcp}</tcp_port>
  <path>{directory}/data/</path> <users_config>users.xml</users_config>
  <mark_cache_size>100000000</mark_cache_size> <keep_alive_timeout>1</keep_alive_timeout>
  <openSSL><server>
    <certificateFile>{directory}/certificate.pem</certificateFile>
    <privateKeyFile>{directory}/key.pem</privateKeyFile>
    <verificationMode>none</verificationMode>
  </server></openSSL>
  <remote_servers><pair>{shards}</pair></remote_servers>
</yandex>"""
SHARD = """<shard><replica><host>127.0.0.1</host><port>{tcp}</port>
  <default_database>{database}</default_database></replica></shard>"""
USER = """<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>
  <profile>default</profile><quota>default</quota></{name}>"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """The cluster `pair` has two shards: this server's databases `left` and `right`."""

    def __init__(self, directory):
        self.directory = directory
        self.http, self.https, tcp = free_port(), free_port(), free_port()
        self.certificate = directory / "certificate.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                        "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem",
                        "-out", self.certificate], cwd=directory, check=True, capture_output=True)
        shards = "".join(SHARD.format(tcp=tcp, database=name) for name in ("left", "right"))
        (directory / "config.xml").write_text(CONFIG.format(
            http=self.http, https=self.https, tcp=tcp, directory=directory, shards=shards))
        users = (USER.format(name="default", password="")
                 + USER.format(name="guarded", password=PASSWORD.replace("&", "&amp;")))
        (directory / "users.xml").write_text(
            f"<yandex><profiles><default/></profiles><quotas><default/></quotas>"
            f"<users>{users}</users></yandex>")

    def url(self, database):
        return f"clickhouse://127.0.0.1:{self.http}/{database}"

    def query(self, statement):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self.http}/", statement.encode()) as answer:
                return answer.read().decode()
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read()) from None

    def start(self):
        log = self.directory / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen([PROGRAM, "--config-file=config.xml"], stdout=out,
                                            stderr=out, cwd=self.directory)
        while True:
            try:
                return self.query("SELECT 1")
            except OSError:
                assert self.process.poll() is None, log.read_text()
                time.sleep(0.1)

    def stop(self):
        self.process.terminate()
        self.process.wait()
