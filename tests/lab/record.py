"""Runs shell commands in a real terminal, and prints what it showed as an animated SVG, in real time.

record.py COMMAND...
"""

import html
import shlex
import subprocess
import sys
import tempfile
import time

COLUMNS, ROWS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 120, 19, 8.4, 18, 12
INTERVAL, LAST_FRAME_SECONDS = 0.2, 6
Frame = tuple[float, str]


def record(commands: list[str], socket: str) -> list[Frame]:
    def tmux(*arguments: str) -> str:
        return subprocess.check_output(["tmux", "-u", "-S", socket, *arguments], text=True)

    shown = "".join(f"echo {shlex.quote('$ ' + command)}; {command}; " for command in commands)
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), f"{shown} printf '$'; sleep 600")
    frames: list[Frame] = []
    started = time.monotonic()
    try:
        while not frames or not frames[-1][1].endswith("\n$"):
            time.sleep(INTERVAL)
            screen = tmux("capture-pane", "-p").rstrip()
            if not frames or screen != frames[-1][1]:
                frames.append((time.monotonic() - started if frames else 0, screen))
    finally:
        tmux("kill-server")
    return frames


def draw(screen: str, start: float, end: float) -> str:
    """Draws one frame. `start` and `end` are fractions of the total duration.

    A viewer that does not animate shows the last frame.
    """
    lines = (
        f'<text x="{MARGIN}" y="{MARGIN + CELL_HEIGHT * (row + 0.8):.0f}">{html.escape(line)}</text>'
        for row, line in enumerate(screen.splitlines())
    )
    return (
        f'<g visibility="{"visible" if end == 1 else "hidden"}"><animate attributeName="visibility" calcMode="discrete" '
        f'values="hidden;visible;hidden" keyTimes="0;{start:.4f};{end:.4f}" dur="@LENGTH@s" repeatCount="indefinite"/>'
        f"{''.join(lines)}</g>"
    )


def picture(frames: list[Frame]) -> str:
    length = frames[-1][0] + LAST_FRAME_SECONDS
    ends = [start for start, _ in frames[1:]] + [length]
    groups = (draw(screen, start / length, end / length) for (start, screen), end in zip(frames, ends, strict=True))
    size = f'width="{COLUMNS * CELL_WIDTH + 2 * MARGIN:.0f}" height="{ROWS * CELL_HEIGHT + 2 * MARGIN}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} xml:space="preserve" fill="#ddd" font-size="14" '
        f'font-family="Menlo,Consolas,DejaVu Sans Mono,monospace" style="white-space:pre"><rect {size} rx="6" fill="#1c1c1c"/>'
    )
    return "\n".join([head, *groups, "</svg>"]).replace("@LENGTH@", f"{length:.1f}")


with tempfile.TemporaryDirectory() as directory:
    print(picture(record(sys.argv[1:], f"{directory}/tmux")))
