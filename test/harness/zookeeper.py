"""Debian's ZooKeeper, on loopback ports: the judge of behaviour and of speed."""

import shutil
import socket
import subprocess
from contextlib import ExitStack
from typing import Mapping, Optional

from .process import Process, free_port, server_folder
from .waiting import wait_until

# Debian's zookeeper.jar names only some of the parts of Netty that TLS needs.
LIBRARIES = ":".join(f"/usr/share/java/{name}.jar" for name in (
    "zookeeper", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"))
CLASS_PATH = f"{LIBRARIES}:/usr/share/java/slf4j-simple.jar"


class ZooKeeper:
    """Made stopped. As a context manager it starts on entry and is destroyed on exit.

    settings go into zoo.cfg, and properties to Java. It syncs its log before it replies.
    """

    def __init__(self, settings: Optional[Mapping[str, object]] = None,
                 properties: Optional[Mapping[str, object]] = None) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = server_folder()
        self.process: Optional[Process] = None
        self.java_options: list[str] = []  # for the next launch
        self._properties: dict[str, object] = {
            "org.slf4j.simpleLogger.defaultLogLevel": "warn",
            "zookeeper.extendedTypesEnabled": "true",
            **(properties or {}),
        }
        configuration = {
            "dataDir": self.folder,
            "clientPortAddress": "127.0.0.1",
            "clientPort": self.port,
            "tickTime": 2000,
            "maxClientCnxns": 0,
            "forceSync": "yes",
            "admin.enableServer": "false",
            "4lw.commands.whitelist": "*",
            **(settings or {}),
        }
        (self.folder / "zoo.cfg").write_text(
            "".join(f"{name}={value}\n" for name, value in configuration.items()))

    def __enter__(self) -> "ZooKeeper":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> "ZooKeeper":
        self.launch()
        wait_until(lambda: self.mode() == "standalone", "ZooKeeper to serve", timeout=120)
        return self

    def launch(self, main_class: str = "org.apache.zookeeper.server.ZooKeeperServerMain") -> None:
        with open(self.folder / "server.log", "a") as log:
            self.process = Process(
                ["java", *(f"-D{name}={value}" for name, value in self._properties.items()),
                 *self.java_options, "-cp", CLASS_PATH, main_class, "zoo.cfg"],
                cwd=self.folder, stdout=log, stderr=subprocess.STDOUT)

    def stop(self) -> None:
        if self.process:
            self.process.kill()

    def ask(self, word: str) -> str:
        """The answer to a four-letter word."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
            connection.sendall(word.encode())
            return connection.makefile().read()

    def mode(self) -> str:
        """standalone, leader or follower; empty while it does not serve."""
        if not (self.process and self.process.is_running()):
            raise RuntimeError("ZooKeeper exited:\n" + (self.folder / "server.log").read_text())
        try:
            return self.ask("srvr").partition("Mode: ")[2].partition("\n")[0]
        except OSError:
            return ""


class Ensemble(ExitStack):
    """Three ZooKeepers. As a context manager it starts on entry and is destroyed on exit."""

    def __init__(self) -> None:
        super().__init__()
        peers = {f"server.{number}": f"127.0.0.1:{free_port()}:{free_port()}"
                 for number in (1, 2, 3)}
        self.servers = [ZooKeeper({"initLimit": 10, "syncLimit": 5, **peers}) for _ in peers]

    def __enter__(self) -> "Ensemble":
        for number, server in enumerate(self.servers, 1):
            (server.folder / "myid").write_text(str(number))
            self.callback(server.__exit__)
            self.revive(server)
        return self

    def revive(self, server: ZooKeeper) -> None:
        server.launch("org.apache.zookeeper.server.quorum.QuorumPeerMain")

    def leader(self) -> ZooKeeper:
        """Waits until all three serve."""
        wait_until(lambda: all(server.mode() for server in self.servers), "a quorum", timeout=120)
        return next(server for server in self.servers if server.mode() == "leader")
