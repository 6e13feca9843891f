"""Epochs and frames a second in the playground: the real command, in headless Chromium.

The server and the browser share the machine, and the browser draws without a GPU.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from benchmarks.timing import print_header, print_row

SECONDS = 4
CASES = {
    "default: circle, 2-4-2-1": "",
    "spiral, 2-8-8-1, Adam": "dataset=spiral&layers=8,8&optimiser=adam&learning_rate=0.003",
    "largest: 7 inputs, 6 × 8 neurons, 6 classes": (
        "dataset=blobs&classes=6&layers=8,8,8,8,8,8&learning_rate=0.01"
        "&features=x1,x2,x1_squared,x2_squared,product,sin_x1,sin_x2"
    ),
}
# Counts the screen refreshes at which the page shows a new epoch.
MEASURE = """async (seconds) => {
  const epoch = () => Number(document.getElementById("epoch").textContent.replaceAll(",", ""));
  const start = await new Promise(requestAnimationFrame);
  const first = epoch();
  let [now, shown, frames] = [start, first, 0];
  while (now - start < 1000 * seconds) {
    now = await new Promise(requestAnimationFrame);
    frames += epoch() !== shown;
    shown = epoch();
  }
  return [shown - first, frames].map((count) => (1000 * count) / (now - start));
}"""


@contextmanager
def running_playground(port: int = 0) -> Iterator[str]:
    """Start `clearfit playground`, by default on a free port, and yield its address."""
    program = "import sys, clearfit.cli.main as cli; sys.exit(cli.main())"
    command = [sys.executable, "-c", program, "playground", "--port", str(port), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.findall(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def main(wanted: str = "") -> None:
    columns = ["network", "epochs a second", "frames a second", "epochs per frame", "test accuracy"]
    print_header("Playground, flat out (TensorFlow Playground trains 1 epoch per frame)", columns)
    with running_playground() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, settings in CASES.items():
            if wanted not in name:
                continue
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(f"{address}#speed=max&{settings}")
            page.wait_for_selector("body[data-ready]")
            page.click("#play")
            page.evaluate(MEASURE, 1)
            epochs, frames = page.evaluate(MEASURE, SECONDS)
            accuracy = page.inner_text("#test-accuracy").split()[0]
            print_row([name, f"{epochs:,.0f}", f"{frames:.0f}", f"{epochs / frames:.0f}", accuracy])
            page.close()


if __name__ == "__main__":
    main(*sys.argv[1:2])
