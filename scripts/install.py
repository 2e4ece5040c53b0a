"""Create or complete the Makefile's virtual environment, for this machine's ROS and GPU."""

import argparse
import ast
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INTERFACES = ROOT / "interfaces"
TEGRA_RELEASE = Path("/etc/nv_tegra_release")
WITH_TENSORRT = {"cuda": "gpu", "cuda-cu12": "gpu-cu12"}
LIBRARY_ALONE = "`pip install .` gives the library without the nodes"


class SetupError(Exception):
    pass


def output_of(*command: str | Path) -> str | None:
    """Return what a command prints, or None if it is absent or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def cuda_extra() -> str | None:
    """Name the extra with the CUDA libraries that suit the GPU, if there is one."""
    if TEGRA_RELEASE.exists():
        release = re.search(r"R(\d+)", TEGRA_RELEASE.read_text())
        return "cuda" if release and int(release[1]) >= 38 else "jetpack6"
    report = output_of("nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv")
    if not (found := re.search(r"^(\d+)[\d.]*, (\d+\.\d+)", report or "", re.MULTILINE)):
        return None
    driver, capability = int(found[1]), float(found[2])
    if driver < 525:
        print(f"NVIDIA driver {driver} is too old for CUDA 12, so the CPU will do the work")
        return None
    if capability < 7.5:
        print(
            f"This GPU (capability {capability}) is older than Turing, so the CPU will do the work"
        )
        return None
    return "cuda" if driver >= 580 else "cuda-cu12"


def choose_extras(sourced_ros: str | None, cuda: str | None, tools: bool) -> set[str]:
    extras = {"slam"} if sourced_ros else {"ros", "slam"}
    if tools:
        extras |= {"test", "lint", "batch"}
    if tools and platform.machine() == "x86_64":
        extras.add("colmap")  # pycolmap has no wheels for Linux on Arm
    if cuda:
        extras.add(cuda)
    elif tools and platform.machine() == "x86_64":
        extras.add("rtx")  # compiles kernels and builds engines with no GPU
    return extras


def check_ros(sourced_ros: str | None, python: Path) -> None:
    if sourced_ros:
        if output_of(python, "-c", "import rclpy.node") is None:
            raise SetupError(
                f"ROS_DISTRO is {sourced_ros}, but {python} cannot import rclpy: source ROS 2's "
                "setup.bash and name its Python (PYTHON=/usr/bin/python3), or unset ROS_DISTRO"
            )
        return
    libc, version = platform.libc_ver()
    is_recent = libc == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)
    if platform.machine() != "x86_64" or not is_recent:
        raise SetupError(
            f"the ROS 2 wheels need x86_64 Linux with glibc 2.28, not {platform.platform()}: "
            f"install ROS 2 and source it; {LIBRARY_ALONE}"
        )


class Environment:
    """A virtual environment, with a record of what it was made for and what it was given."""

    def __init__(self, folder: Path, sourced_ros: str | None) -> None:
        self.folder, self.sourced_ros = folder, sourced_ros
        self.python = folder / "bin/python"
        self._record_file = folder / "trt_frontend.json"
        ros = f"the sourced ROS {sourced_ros}" if sourced_ros else "no sourced ROS"
        purpose = f"Python {sys.version_info.major}.{sys.version_info.minor} with {ros}"
        self.record = {"purpose": purpose}
        if not folder.exists() or not any(folder.iterdir()):
            self._create()
        elif self._record_file.exists():
            self.record = json.loads(self._record_file.read_text())
        elif not self._suits():
            self.record = {"purpose": "something else"}
        if self.record["purpose"] != purpose or not self.python.exists():
            raise SetupError(
                f"{folder} was made for {self.record['purpose']}, and cannot serve {purpose}: "
                "delete it, or name another with VENV=.venv-other"
            )

    def note(self, **facts: str) -> None:
        self.record |= facts
        self._record_file.write_text(json.dumps(self.record))

    def version_of(self, module: str) -> str | None:
        return output_of(self.python, "-c", f"import {module}; print({module}.__version__)")

    def install(self, extras: set[str], others: list[str]) -> bool:
        """Install the checkout, editable. pip's words go to a log."""
        whole = "--editable", f".[{','.join(sorted(extras))}]" if extras else "."
        if not self.sourced_ros:
            return self.pip_install(*whole, *others)
        # The rest of ROS was built against the system's NumPy and OpenCV.
        held = [f"numpy=={numpy}"] if (numpy := self.version_of("numpy")) else []
        if not self.version_of("cv2"):
            return self.pip_install(*whole, *others, *held)
        # pip cannot see that OpenCV, and would lay a wheel over it.
        if not self.pip_install("--no-deps", *whole):
            return False
        wanted = [each for each in self._requirements(extras) if not each.startswith("opencv-")]
        return self.pip_install(*wanted, *others, *held)

    def pip_install(self, *wanted: str) -> bool:
        with self.log.open("w") as log:
            command = [self.python.absolute(), "-m", "pip", "install", *wanted]
            return not subprocess.run(command, cwd=ROOT, stdout=log, stderr=log).returncode

    @property
    def log(self) -> Path:
        return self.folder / "pip.log"

    def _create(self) -> None:
        check_ros(self.sourced_ros, Path(sys.executable))
        if not importlib.util.find_spec("ensurepip"):
            package = f"python3.{sys.version_info.minor}-venv"
            raise SetupError(f"this Python cannot make environments: `sudo apt install {package}`")
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "COLCON_IGNORE").touch()
        (self.folder / ".gitignore").write_text("*\n")
        shares = bool(self.sourced_ros)
        venv.create(self.folder, system_site_packages=shares, symlinks=True, with_pip=True)
        self.note()

    def _suits(self) -> bool:
        """Judge an environment that somebody else made."""
        settings = self.folder / "pyvenv.cfg"
        line = f"include-system-site-packages = {str(bool(self.sourced_ros)).lower()}"
        version = f"python3.{sys.version_info.minor}"
        if not (self.folder / "lib" / version).is_dir() or not settings.exists():
            return False
        has_wheels = any(self.folder.glob(f"lib/{version}/site-packages/ros_rclpy-*"))
        return line in settings.read_text() and not (self.sourced_ros and has_wheels)

    def _requirements(self, extras: set[str]) -> Iterator[str]:
        """Those of the installed checkout, with these extras."""
        packages = [str(each) for each in self.folder.glob("lib/python*/site-packages")]
        (installed,) = importlib.metadata.distributions(name="trt_frontend", path=packages)
        for line in installed.requires or ():
            requirement, *extra = re.split(r""" *; *extra == ['"](.+)['"]""", line)
            if not extra or extra[0] in extras:
                yield requirement


def install_package(environment: Environment, extras: set[str], others: list[str]) -> None:
    source = hashlib.sha256(bytes(ROOT) + (ROOT / "setup.py").read_bytes()).hexdigest()
    wanted, record = extras | set(others), environment.record
    if record.get("source") == source and wanted <= set(record["installed"].split()):
        return
    check_ros(environment.sourced_ros, environment.python)
    print(f"Installing into {environment.folder}: {', '.join(['trt_frontend', *sorted(wanted)])}")
    if not environment.install(extras, others):
        print(*environment.log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
        advice = (
            f". If it found no ROS 2 wheels for Python {platform.python_version()}, check the "
            f"network, try PYTHON=python3.12, or source a ROS 2 installation; {LIBRARY_ALONE}"
        )
        raise SetupError(f"pip failed: see {environment.log}{advice if 'ros' in extras else ''}")
    environment.note(source=source, installed=" ".join(wanted))


def install_tensorrt(environment: Environment, extra: str, retry: bool) -> None:
    """Apart from the rest, because its libraries come from NVIDIA's own server."""
    state = environment.record.get("tensorrt")
    if state in (extra, "system"):
        return
    if not state and environment.sourced_ros and environment.version_of("tensorrt"):
        environment.note(tensorrt="system")
        return
    if retry or state != "failed":
        print("Installing TensorRT, which is gigabytes")
        if environment.install({extra}, []):
            environment.note(tensorrt=extra)
            return
        environment.note(tensorrt="failed")
    print(
        f"TensorRT could not be installed (see {environment.log}; `make install` tries again): "
        "ORB needs only CUDA, and networks will use the CPU"
    )


def compile_interfaces(environment: Environment) -> bool:
    """Build in the environment itself: pip would fetch all of ROS again for each package."""
    projects = sorted(INTERFACES.glob("*/pyproject.toml"))
    lists = re.findall(r"(?ms)^requires = (\[.*?^\])", "".join(map(Path.read_text, projects)))
    if not environment.pip_install(*{each for text in lists for each in ast.literal_eval(text)}):
        return False
    # CMake and Ninja, where the system has none that will do.
    script = (
        "import os, sys, scikit_build_core.build as backend; os.chdir(sys.argv[1]); "
        "print(*backend.get_requires_for_build_wheel())"
    )
    tools = output_of(environment.python, "-c", script, projects[0].parent)
    if tools and not environment.pip_install(*tools.split()):
        return False
    folders = (str(project.parent) for project in projects)
    return environment.pip_install(
        "--no-deps", "--no-build-isolation", "--force-reinstall", *folders
    )


def install_interfaces(environment: Environment, retry: bool) -> None:
    """The ROS wheels lack these message types, so they are compiled here."""
    files = sorted(path for path in INTERFACES.rglob("*") if path.is_file())
    source = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    state = environment.record.get("interfaces")
    if state == source:
        return
    if retry or state != "failed":
        print("Compiling the message types that the ROS wheels lack, which takes about a minute")
        if compile_interfaces(environment):
            environment.note(interfaces=source)
            return
        environment.note(interfaces="failed")
    print(
        f"The message types could not be compiled (see {environment.log}), so there is no detector "
        "node, TF, RTAB-Map output, Nav2 bond or set_pose service: `sudo apt install g++ "
        "python3-dev`, then `make install`"
    )


def compile_tracker(environment: Environment) -> None:
    """Numba keeps the result, which the first frame would otherwise wait minutes for."""
    print("Compiling the tracker")
    script = "from trt_frontend import LoopCloser, OrbExtractor, Tracker; LoopCloser.warm_up()"
    script += "; OrbExtractor(device='cpu'); Tracker(device='cpu').warm_up()"
    if output_of(environment.python, "-c", script) is None:
        print("The tracker could not be compiled: `trt-frontend odometry` will say why")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tools", action="store_true", help="Add what the demo does not need.")
    parser.add_argument("--retry", action="store_true", help="Try again what failed before.")
    parser.add_argument("--with", dest="others", action="append", default=[], metavar="REQUIREMENT")
    parser.add_argument("--extra", action="append", default=[], help="One of setup.py's, as well.")
    parser.add_argument("--without", action="append", default=[], help="An extra to leave out.")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    sourced_ros, cuda = os.environ.get("ROS_DISTRO") or None, cuda_extra()
    try:
        environment = Environment(arguments.folder, sourced_ros)
        extras = choose_extras(sourced_ros, cuda, arguments.tools) | set(arguments.extra)
        install_package(environment, extras - set(arguments.without), arguments.others)
        if cuda in WITH_TENSORRT and not TEGRA_RELEASE.exists():
            install_tensorrt(environment, WITH_TENSORRT[cuda], arguments.retry)
        if arguments.tools and not sourced_ros:
            install_interfaces(environment, arguments.retry)
        if arguments.retry:
            compile_tracker(environment)
    except (SetupError, OSError) as error:
        sys.exit(f"Cannot set up: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
