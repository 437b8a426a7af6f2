"""`rgbd-face COMMAND key=value ...`. Nothing heavy is imported until the settings are accepted."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rgbd_face.cli.commands import COMMANDS, config_folder, import_command, summary
from rgbd_face.cli.errors import check_shape, explaining_hydra, fail
from rgbd_face.cli.overrides import for_hydra
from rgbd_face.cli.preflight import Preflight
from rgbd_face.errors import UserError

# As a shell reports a process that each signal ended.
_TERMINATED, _INTERRUPTED = 128 + signal.SIGTERM, 128 + signal.SIGINT


def _usage() -> str:
    lines = "\n".join(f"  {name:<20}{summary(name)}" for name in COMMANDS)
    return (
        f"usage: rgbd-face COMMAND [key=value ...] [--multirun]\n\n{lines}\n\n"
        "Example: rgbd-face train +experiment=kasparov\n"
        "`rgbd-face COMMAND --help` shows a command's keys and examples."
    )


def _run_job(command: str, config: DictConfig) -> object:
    from rgbd_face.cli.building import naming_settings  # --help need not wait for pydantic.

    job = HydraConfig.get()
    is_sweep = job.mode == RunMode.MULTIRUN
    try:
        check_shape(config, command)
        module = import_command(command)
        from rgbd_face.cli.sweeps import job_device, job_folder
        from rgbd_face.files.out_folder import job_of

        config.device = job_device(config, job)
        sweep = job_of(Path(job.sweep.dir)) if is_sweep else nullcontext()
        with explaining_hydra(command), naming_settings(), sweep:
            return module.run(config, job_folder(job))
    except (UserError, OSError) as error:
        if is_sweep:
            raise  # Hydra finishes the other jobs, and then names this one.
        fail(error)
    except SystemExit as stop:
        # A job that finishes returns. Lightning answers SIGTERM by exiting with status 0.
        raise SystemExit(stop.code or _TERMINATED) from None


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Unwind, so that scratch files go and a sweep's workers end. A second signal kills."""
    received = []

    def stop(*_: object) -> None:
        received.append(True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise SystemExit(_TERMINATED)

    with ExitStack() as stack:
        with suppress(ValueError):  # Only the main thread gets signals.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield
    if received:  # A finaliser or a library swallowed the exception.
        raise SystemExit(_TERMINATED)


def _run(command: str, arguments: Sequence[str]) -> None:
    if command not in COMMANDS:
        raise UserError(f"there is no command {command!r}. Use one of: {', '.join(COMMANDS)}.")
    sys.argv[1:] = for_hydra(arguments)
    logging.raiseExceptions = False  # A reader that has left must not cost a traceback a line.
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Otherwise Hydra prints errors itself, with tracebacks.
    with _stopping_on_sigterm(), explaining_hydra(command), ExitStack() as on_exit:
        Preflight.command, Preflight.on_exit = command, on_exit
        app = hydra.main(str(config_folder()), command, version_base="1.3")
        app(lambda config: _run_job(command, config))()


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(_usage())
        elif "--version" in (command, *rest):
            print(f"rgbd_face {version('rgbd_face')}")
        else:
            _run(command, rest)
    except (UserError, OSError) as error:
        fail(error)
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:  # As in `| head`. Python would try again at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
