"""Weights & Biases: one run a job. It never prompts, and its failures never cost a local result."""

import logging
import netrc
import os
import re
import secrets
import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vitlab.errors import first_line
from vitlab.runtime.progress import beside_progress
from vitlab.storage.atomic import write_text
from vitlab.storage.locations import user_path

MAX_TABLE_ROWS = 10_000  # W&B's own limit
INIT_SECONDS, UPLOAD_SECONDS = 30, 600
ID_FILE = "wandb/run_id.txt"  # in the run folder
log = logging.getLogger(__name__)


def has_login(base_url: str) -> bool:
    """Whether W&B would find credentials, decided without the network."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(base_url)
    for path in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            if {host.netloc, host.hostname} & netrc.netrc(user_path(path)).hosts.keys():
                return True
    return False


class WandbRun:
    """A job's run. It connects while the job works, and holds back what is logged until then."""

    def __init__(
        self, folder: Path, config: Mapping[str, Any], *, mode: str | None, resumed: bool, **identity: Any
    ) -> None:
        """A `resumed` job continues its folder's run. `identity` is for `wandb.init`: name, group, tags."""
        self._run: Any = None
        self._held: list[dict[str, Any]] | None = []  # None once the run has started, or has failed to
        self._lock = threading.Lock()
        self._connecting: threading.Thread | None = None
        with self._guard():
            os.environ.setdefault("WANDB_SILENT", "true")
            import wandb

            preset = wandb.setup(wandb.Settings(mode="offline") if mode == "offline" else None).settings
            mode, reason = mode or preset.mode, ""
            identity["project"] = identity.get("project") or preset.project or "vitlab"
            if mode == "online" and not has_login(preset.base_url):
                mode, reason = "offline", " because there is no login (run `wandb login`)"
            if mode != "disabled":
                identity |= _continuation(folder / ID_FILE, resumed, preset)
            start = partial(self._start, mode, reason, dir=folder, config=dict(config), **identity)
            if mode == "online":
                self._connecting = threading.Thread(target=start, name="W&B", daemon=True)
                self._connecting.start()
            else:  # nothing to wait for
                start()
        if self._connecting is None:
            self._held = None

    def _start(self, mode: str, reason: str, **arguments: Any) -> None:
        import wandb

        def init(mode: Any) -> Any:
            settings = wandb.Settings(init_timeout=INIT_SECONDS, console="off")
            if hasattr(settings, "finish_timeout"):  # without it, a lost network stalls a sweep for ever
                settings.finish_timeout = UPLOAD_SECONDS
            return wandb.init(mode=mode, settings=settings, **arguments)

        with self._guard():
            try:
                self._run = init(mode)
            except wandb.Error as error:
                if mode != "online":
                    raise
                wandb.teardown()  # or the service would go on trying to reach the server
                reason = f" because it could not connect ({first_line(error)})"
                self._run = init("offline")
            _announce(self._run, reason, is_continued="resume" in arguments)
        with self._lock:
            for metrics in self._held or ():
                self._log(metrics)
            self._held = None

    def wait(self) -> None:
        """Return once the run has started, online or offline, or has failed to."""
        if self._connecting is None:
            return
        self._connecting.join(1)
        if self._connecting.is_alive():
            log.info("Waiting for W&B to connect, %s s at most.", INIT_SECONDS)
            self._connecting.join()

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        with self._lock:
            if self._held is None:
                self._log(dict(metrics))
            else:
                self._held.append(dict(metrics))

    def _log(self, metrics: dict[str, Any]) -> None:
        if self._run is not None:
            with self._guard():
                self._run.log(metrics)

    def log_results(
        self,
        metrics: Mapping[str, Any],
        tables: Mapping[str, tuple[Sequence[str], Sequence[Sequence[Any]]]],
        figures: Mapping[str, Path],
    ) -> None:
        """Log the final metrics, tables and figures. `tables` holds column names and rows."""
        self.wait()
        self.log_metrics({name: value for name, value in metrics.items() if value is not None})
        if self._run is not None:
            with self._guard():
                import wandb

                media: dict[str, Any] = {
                    f"figures/{name}": wandb.Image(str(path)) for name, path in figures.items()
                }
                for name, (columns, rows) in tables.items():
                    data = [list(row) for row in rows[:MAX_TABLE_ROWS]]
                    media[f"tables/{name}"] = wandb.Table(columns=list(columns), data=data)
                self._run.log(media)

    def finish(self, failed: bool) -> None:
        """End the W&B run. Otherwise the next job of a sweep would write into it."""
        self.wait()
        if self._run is not None:
            with self._guard():
                self._run.finish(exit_code=int(failed))

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with beside_progress():
                log.warning("W&B failed, and the results stay in the run folder: %s", first_line(error))


def _continuation(path: Path, resumed: bool, preset: Any) -> dict[str, str]:
    """Return the `id` of the job's run, which is kept in `path`, and `resume` if the run has begun before.

    W&B's own `resume="auto"` forgets a run that has ended, as one does whose job is asked to stop.
    """
    stored = ""
    with suppress(OSError, UnicodeError):
        stored = path.read_text(encoding="utf-8").strip() if resumed else ""
    own = preset.run_id or (stored if re.fullmatch(r"[\w.-]+", stored) else secrets.token_hex(6))
    if own == stored:
        return {"id": own, "resume": preset.resume or "allow"}
    write_text(path, f"{own}\n")
    return {"id": own}


def _announce(run: Any, reason: str, is_continued: bool) -> None:
    with beside_progress():
        if run.offline:
            own = Path(run.dir).parent
            parts = sorted(own.parent.glob(f"offline-run-*-{run.id}*")) if is_continued else [own]
            log.info(
                "W&B is offline%s. To upload: %s", reason, shlex.join(["wandb", "sync", *map(str, parts)])
            )
        elif not run.disabled:
            log.info("W&B run: %s", run.url)
