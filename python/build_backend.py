"""scikit-build-core's back end, with a wheel that carries the libraries that it needs."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with TemporaryDirectory() as bare, TemporaryDirectory(dir=wheel_directory) as whole:
        wheel = Path(bare, build.build_wheel(bare, config_settings, metadata_directory))
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", whole, str(wheel)]
        subprocess.run(repair, check=True)
        (wheel,) = Path(whole).iterdir()
        return wheel.replace(Path(wheel_directory, wheel.name)).name
