"""Reads the manual's code blocks, and follows them as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import NamedTuple

from stream_app.streaming.local.broker import free_port, stop_process
from tests.kafka import eventually

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
# A block with any other command installs, deploys or benchmarks, and is only parsed.
FOLLOWED = r"cd |curl localhost:6066|stream-app |python (shop|weeks)\.py"


class Block(NamedTuple):
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [command for line in lines if (command := re.sub(r"(^|\s+)(#.*|&)$", "", line))]

    @property
    def file(self):
        """The name in a first line like `# checkout.toml`."""
        return (found := re.match(r"# (\S+\.toml)\n", self.text)) and found[1]


def blocks(page, heading=None):
    text = page.read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [Block(*found) for found in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)]


def assert_shown(sample, output):
    """Each line of a sample must be one of the output's, but for its numbers, bars and spacing."""

    def lines(text):
        return [" ".join(re.sub(r"\d[\d,.]*|[▁-█]+", "0", line).split()) for line in text.splitlines()]

    assert not set(lines(sample)) - {"", *lines(output)}, output


class Reader(ExitStack):
    """Works in a copy of the examples, with free ports in the place of the default ones."""

    def __init__(self, folder, cluster=None, worker_port=None):
        super().__init__()
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("node_modules"))
        self.folder, self.output = folder, ""
        self._ports = {"broker": free_port(), "worker": worker_port or free_port()}
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("STREAM_APP_")},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "COLUMNS": "120",
            "STREAM_APP_BROKER": cluster.broker if cluster else f"127.0.0.1:{self._ports['broker']}",
            "STREAM_APP_PREFIX": cluster.prefix if cluster else "ab",
        }

    def follow(self, blocks):
        names = {}
        for block in blocks:  # a page may show a file after the command that reads it
            self._save(block, only_new=True)
        for block in blocks:
            self._save(block)
            text = block.text.replace("6066", str(self._ports["worker"]))
            if block.language == "python":
                with chdir(self.folder):
                    exec(text, names)
            elif block.language == "text":
                assert_shown(text, self.output)
            elif all(re.match(FOLLOWED, command) for command in block.commands):
                for command in block.commands:
                    self.run(command)

    def run(self, command):
        command = command.replace("6066", str(self._ports["worker"]))
        match command.split():
            case ["cd", folder]:
                self.folder /= folder
            case ["stream-app", "broker" | "worker" as server, *_]:
                self._serve(f"{command} --port {self._ports[server]}", self.folder / f"{server}.log")
            case [program, *_]:
                command += " --silent --fail-with-body" * (program == "curl")
                with self._start(command, subprocess.PIPE) as process:
                    output = process.communicate(timeout=600)[0]
                assert process.returncode == 0, f"{command}\n{output}"
                self.output += output + "\n"

    def _save(self, block, *, only_new=False):
        if block.file and not (path := self.folder / block.file).exists():
            path.write_text(block.text)
        elif block.file and not only_new:
            assert block.text in (path.read_text(), f"# {block.file}\n{path.read_text()}")

    def _serve(self, command, log):
        server = self._start(command, self.enter_context(log.open("w")))
        self.callback(stop_process, server)
        eventually(lambda: server.poll() is not None or re.search(r"\b[Rr]eady\b", log.read_text()), 300)
        assert server.poll() is None, log.read_text()

    def _start(self, command, output):
        options = {
            "cwd": self.folder,
            "env": self._environment,
            "stdout": output,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(f"exec {command}", shell=True, text=True, **options)
