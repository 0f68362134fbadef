"""Shows pg_coord at work on a private server, and then opens psql if run at a terminal."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from harness import Cluster, program
from harness.process import exit_on_signals

from .stage import Stage


def open_psql(stage: Stage) -> None:
    stage.heading("Your turn")
    stage.say("The server is yours until you leave psql with \\q; then it is removed. Try:")
    for query in ("SELECT coord.put('/hello', 'world');", "SELECT coord.tree();", "\\df+ coord.*"):
        print(f"    {query}")
    stage.say("From another terminal:")
    print(f"    {program('psql')} '{stage.db.dsn}'")
    if port := stage.cluster.settings.get("coord.zookeeper_port"):
        stage.say(f"ZooKeeper clients can connect to 127.0.0.1:{port}.")
    print(flush=True)
    # Ctrl-C now belongs to psql.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    subprocess.run([program("psql")], env={**os.environ, **stage.db.environment})


def main() -> None:
    files = {file.stem.split("_", 2)[2]: file.stem
             for file in sorted(Path(__file__).parent.glob("scene_*.py"))}
    parser = argparse.ArgumentParser(prog='make run ARGS="..."', description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE",
                        help=f"some of {', '.join(files)} (default: all)")
    names = parser.parse_args().scenes or files
    if unknown := set(names) - set(files):
        parser.error(f"no scene is called {unknown.pop()}; there are {', '.join(files)}")
    scenes = [importlib.import_module(f"demo.{files[name]}") for name in names]

    settings = {"fsync": "on"}
    for scene in scenes:
        settings.update(getattr(scene, "settings", dict)())
    exit_on_signals()
    with Cluster(settings) as cluster:
        stage = Stage(cluster.database())
        stage.heading("A private PostgreSQL with pg_coord")
        stage.say("The server has shared_preload_libraries = 'pg_coord'. One step remains:")
        stage.sql("CREATE EXTENSION pg_coord")
        for number, scene in enumerate(scenes, 1):
            stage.heading(f"{number}. {scene.TITLE}")
            scene.play(stage)
        cluster.check_log()
        if sys.stdin.isatty() and sys.stdout.isatty():
            open_psql(stage)
        cluster.stop()
    print("\nThe private server has been stopped and removed.")


try:
    main()
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
