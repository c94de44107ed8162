"""A training loop that saves a checkpoint as soon as its gang is about to be disrupted.

Set OTOLITH_URL to the Service of Otolith's cluster role, and K8S_NAMESPACE_NAME and K8S_POD_NAME
from the downward API. The training is a stand-in: each step only counts.
"""

import argparse
import json
import os
import sys
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

HOLD_SECONDS = 60
RETRY_SECONDS = 2
STEPS_BETWEEN_SAVES_AT_RISK = 300


class Watcher(threading.Thread):
    """Keeps `reasons` equal to Otolith's last answer. An error is no answer."""

    def __init__(self, url: str) -> None:
        super().__init__(daemon=True)
        self.url = url
        self.reasons: frozenset[str] = frozenset()

    def run(self) -> None:
        while True:
            # Holding a `false` would hide that a disruption is over.
            wait = 0 if self.reasons else HOLD_SECONDS
            try:
                url = f"{self.url}&wait={wait}s"
                with urllib.request.urlopen(url, timeout=wait + 10) as reply:
                    self.reasons = frozenset(json.load(reply)["reasons"])
                if not self.reasons:
                    continue
            except (OSError, ValueError) as error:
                print(f"no word on disruptions: {error}", file=sys.stderr)
            time.sleep(RETRY_SECONDS)


def save(checkpoint: Path, step: int) -> None:
    partial = checkpoint.with_suffix(".partial")
    partial.write_text(str(step))
    partial.replace(checkpoint)
    print(f"saved step {step}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    arguments = parser.parse_args()

    query = {
        "namespace": os.environ["K8S_NAMESPACE_NAME"],
        "pod": os.environ["K8S_POD_NAME"],
    }
    route = f"{os.environ['OTOLITH_URL']}/v1/disruption"
    watcher = Watcher(f"{route}?{urllib.parse.urlencode(query)}")
    watcher.start()

    checkpoint: Path = arguments.checkpoint
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"starting after step {done}", flush=True)
    known: frozenset[str] = frozenset()
    for step in range(done + 1, arguments.steps + 1):
        time.sleep(0.1)
        # A warning can last for days, so each new reason counts, and saves go on while any lasts.
        # With several ranks, all-reduce the decision so that all of them save the same step.
        reasons = watcher.reasons
        news, known = reasons - known, reasons
        for reason in sorted(news):
            print(reason, flush=True)
        is_due = bool(reasons) and step % STEPS_BETWEEN_SAVES_AT_RISK == 0
        if news or is_due or step == arguments.steps:
            save(checkpoint, step)


if __name__ == "__main__":
    main()
