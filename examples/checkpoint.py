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


def watch(url: str, disrupted: threading.Event) -> None:
    """Keeps `disrupted` equal to Otolith's last answer. An error is no answer."""
    while True:
        try:
            with urllib.request.urlopen(url, timeout=HOLD_SECONDS + 10) as reply:
                answer = json.load(reply)
        except (OSError, ValueError) as error:
            print(f"no word on disruptions: {error}", file=sys.stderr)
            time.sleep(RETRY_SECONDS)
            continue
        if not answer["disrupted"]:
            disrupted.clear()
            continue
        if not disrupted.is_set():
            print("disrupted:", "; ".join(answer["reasons"]), flush=True)
            disrupted.set()
        # Only a `false` is held, so asking again at once would spin.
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
        "wait": f"{HOLD_SECONDS}s",
    }
    url = f"{os.environ['OTOLITH_URL']}/v1/disruption?{urllib.parse.urlencode(query)}"
    disrupted = threading.Event()
    threading.Thread(target=watch, args=(url, disrupted), daemon=True).start()

    checkpoint: Path = arguments.checkpoint
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"starting after step {done}", flush=True)
    was_disrupted = False
    for step in range(done + 1, arguments.steps + 1):
        time.sleep(0.1)
        # With several ranks, all-reduce this flag so that all of them save the same step.
        is_disrupted = disrupted.is_set()
        if (is_disrupted and not was_disrupted) or step == arguments.steps:
            save(checkpoint, step)
        was_disrupted = is_disrupted


if __name__ == "__main__":
    main()
