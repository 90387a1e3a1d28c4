"""A real Prometheus scrapes a worker and a relay, and must answer every query of the dashboard and of the alerts.

usage: test_queries.py CONSOOMER
"""

import contextlib
import json
import math
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

MONITORING = Path(__file__).resolve().parents[2] / "monitoring"
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(what, find):
    deadline = time.monotonic() + 90
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def start(stack, folder, announcement, *command):
    """Returns the address that the process announces."""
    log = folder / f"{uuid.uuid4()}.log"
    with log.open("w") as output:
        process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
    stack.callback(process.terminate)

    def announced():
        assert process.poll() is None, log.read_text()
        return re.search(announcement + r"(127\.0\.0\.1:[1-9]\d*)\D", log.read_text())

    return wait_for(command[:2], announced)[1]


def ask(prometheus, query):
    for name, value in {"$job": "shop", "$instance": ".*", "$__rate_interval": "1m"}.items():
        query = query.replace(name, value)
    url = f"http://{prometheus}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    try:
        with WITHOUT_PROXY.open(url, timeout=60) as reply:
            return json.load(reply)["data"]["result"]
    except urllib.error.HTTPError as error:
        assert error.code == 503, f"{query}: {error.read()}"  # which means that it is still starting
        return []


def check_queries(prometheus, feed):
    def answer(query):
        feed()  # a quantile needs a rate above zero
        return [series for series in ask(prometheus, query) if math.isfinite(float(series["value"][1]))]

    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert targets
    for target in targets:
        labels = wait_for(target["expr"], lambda: answer(target["expr"]))[0]["metric"]
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(labels), target
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert len(answer(f"count by (instance, {label}) ({selector})")) == 2, variable

    # promtool's tests make their series up, so they cannot tell a wrong name.
    alerts = (MONITORING / "alerts.yml").read_text()
    for name in set(re.findall(r"consoomer_\w+", alerts)):
        assert answer(name), f"no program exports {name}"
    tested = re.findall(r"- name: (\w+)", Path(__file__).with_name("alerts_test.yml").read_text())
    assert set(re.findall(r"alert: (\w+)", alerts)) == set(tested)


def main(consoomer):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        name = f"monitored-{uuid.uuid4()}"
        port = os.environ["CONSOOMER_TEST_BROKER_PORT"]
        queue = f"amqp-consoomer://guest:guest@127.0.0.1:{port}/%2f/{name}?queue={name}"
        database = f"sqlite://{folder}/shop.db"
        subprocess.run([consoomer, "setup", database, "--outbox"], check=True)
        subprocess.run([consoomer, "setup", queue], check=True)
        serve = ("--metrics", "127.0.0.1:0")
        parking = ("--retry-delays", "none", "--", "false")  # so that the worker sends too
        worker = start(stack, folder, "http://", consoomer, "work", queue, *serve, *parking)
        relay = start(stack, folder, "http://", consoomer, "relay", database, queue, *serve)

        job = {"job_name": "shop", "scrape_interval": "500ms", "static_configs": [{"targets": [worker, relay]}]}
        config = folder / "prometheus.yml"
        config.write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "scrape_configs": [job]}))
        flags = (f"--config.file={config}", f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0")
        prometheus = start(stack, folder, 'msg="Listening on" .*address=', "prometheus", *flags)
        shop = stack.enter_context(contextlib.closing(sqlite3.connect(folder / "shop.db", 60, isolation_level=None)))
        check_queries(prometheus, lambda: shop.execute("INSERT INTO consoomer_outbox (body) VALUES ('{}')"))


if __name__ == "__main__":
    main(sys.argv[1])
