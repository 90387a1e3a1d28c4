"""Follows docs/tutorial.md from its second step, with this build installed and a broker of its own.

usage: tutorial_test.py CMAKE BUILD_FOLDER

A block whose first line is a comment with a file's name is written to that file. The commands of each `console` block
are run, and must print what the block shows. There, the line `...` stands for any output, and `^C` interrupts the
command once it has printed the lines above. The C++ blocks are marked `c++`, so that document_code passes over them.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 300
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)(, continued)?\n")
# The times in a log, and the id and age of a parked message.
VARYING = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+Z?|\b\d{6,} +\d\w+")


def comparable(lines: list[str]) -> list[str]:
    return [" ".join(VARYING.sub("*", line).split()) for line in lines]


def run(script: str, folder: Path, interrupt_after: int | None) -> tuple[int, list[str]]:
    """Gives the status, and the lines of stdout and stderr together."""
    log = folder / "output"
    with log.open("w") as output:
        process = subprocess.Popen(
            ["bash", "-c", script], cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        if interrupt_after is not None:
            deadline = time.monotonic() + 60
            while log.read_text().count("\n") < interrupt_after and time.monotonic() < deadline:
                if process.poll() is not None:
                    break
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
        return process.wait(PATIENCE), log.read_text().splitlines()
    finally:
        process.kill()


def follow(tutorial: str, folder: Path) -> list[str]:
    """Gives a report for each command that did not do what the tutorial says."""
    exports, reports, commands = "", [], 0
    for language, block in re.findall(r"^```(\S*)\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL):
        if named := FILE_NAME.match(block):
            with (folder / named[1]).open("a" if named[2] else "w") as file:
                file.write(block)
        if language != "console":
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            if command.startswith("export "):
                exports += command + "\n"
                continue
            interrupted = shown[-1:] == ["^C"]
            shown = shown[:-1] if interrupted else shown
            status, printed = run(f"{exports}exec {command}", folder, len(shown) if interrupted else None)
            commands += 1
            # A worker's log is written by another thread than its handler's output.
            arrange = sorted if interrupted else list
            if status != 0 or (shown != ["..."] and arrange(comparable(printed)) != arrange(comparable(shown))):
                lines = [f"$ {command}", f"ended with {status} and printed:", *printed, "The tutorial shows:", *shown]
                reports.append("\n".join(lines))
    return reports if commands > 0 else ["The tutorial has no commands."]


def main(cmake: str, build: str) -> int:
    broker = ROOT / "scripts/broker"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prefix = folder / "installed"
        subprocess.run([cmake, "--install", build, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        os.environ["PATH"] = os.pathsep.join([str(prefix / "bin"), str(Path(cmake).parent), os.environ["PATH"]])
        os.environ.pop("CONSOOMER_MANAGEMENT_URL", None)
        port = subprocess.check_output([broker, "start"], text=True).strip()
        try:
            tutorial = (ROOT / "docs/tutorial.md").read_text().replace("localhost:5672", f"127.0.0.1:{port}")
            reports = follow(tutorial, folder)
        finally:
            subprocess.run([broker, "remove", port], check=True)
    print("\n\n".join(reports))
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
