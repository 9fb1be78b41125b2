"""Install the other engines in an environment of their own, prepare their data, and run them.

Everything is kept under .peers/. The engines need Python 3.12: ``python3.12`` on the path, or the
interpreter named by the variable PEERS_PYTHON.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

HOME = Path(__file__).parents[1] / ".peers"
PACKAGES = (
    "fastmm==0.3.2",
    "numpy",
    "osrm-bindings==26.10.0",
    "pandana==0.8",
    "pyroutingkit==0.2.1",
    "pyvalhalla==3.9.1",
    "pyvroom==1.15.2",
    "routingkit-cch==0.1.4",
)


class Usage(NamedTuple):
    """What a process took."""

    cpu_s: float
    peak_mb: float  # never less than that of the process that started it


class Prepared(NamedTuple):
    """An engine's data, and what making it took on one thread."""

    path: str  # OSRM's base path, or Valhalla's configuration file
    cpu_s: float
    peak_mb: float  # never less than that of the process that started it


def python() -> Path:
    """Return the peers' interpreter, installing them first if need be."""
    environment, listed = HOME / "env", HOME / "env" / "packages.txt"
    if not listed.exists() or listed.read_text().split() != list(PACKAGES):
        if not environment.exists():
            measure([os.environ.get("PEERS_PYTHON", "python3.12"), "-m", "venv", environment])
        measure([environment / "bin" / "python", "-m", "pip", "install", *PACKAGES])
        listed.write_text("\n".join(PACKAGES))
    return environment / "bin" / "python"


def package_file(relative: str) -> Path:
    """Return a file that a peer installed, such as ``osrm/bin/osrm-routed``."""
    return next(python().parents[1].glob("lib/python*/site-packages")) / relative


def measure(command: Sequence[object]) -> Usage:
    """Run a command on one thread. If it fails, stop with the end of its output."""
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, env=os.environ | one_thread)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(words)} failed:\n{log.read()[-2000:]}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run(script: Path, job: Any) -> Any:
    """Run ``script JOB.json RESULT.json`` with the peers' interpreter, and return the result."""
    with tempfile.TemporaryDirectory() as folder:
        job_file, result_file = Path(folder, "job.json"), Path(folder, "result.json")
        job_file.write_text(json.dumps(job))
        measure([python(), "-P", script, job_file, result_file])
        return json.loads(result_file.read_text())


def osrm(
    extract: Path, algorithm: str = "MLD", profile: str = "car", *, fresh: bool = False
) -> Prepared:
    """Prepare a map for OSRM's "CH" or "MLD" with its "car", "bicycle" or "foot" profile."""

    def prepare(folder: Path) -> tuple[Path, list[Usage]]:
        copy, base = folder / f"map{''.join(extract.suffixes)}", folder / "map.osrm"
        shutil.copyfile(extract, copy)
        rules = package_file(f"osrm/share/profiles/{profile}.lua")
        steps = [osrm_tool("extract", "--profile", rules, copy)]
        tools = {"CH": ["contract"], "MLD": ["partition", "customize"]}[algorithm]
        return base, steps + [osrm_tool(tool, base) for tool in tools]

    name = f"osrm-{algorithm.lower()}" + ("" if profile == "car" else f"-{profile}")
    return _cached(name, extract, prepare, fresh=fresh)


def osrm_tool(name: str, *arguments: object) -> Usage:
    """Run one of OSRM's programs, such as "customize", on one thread."""
    return measure([package_file(f"osrm/bin/osrm-{name}"), "--threads", 1, *arguments])


def valhalla(extract: Path, *, fresh: bool = False) -> Prepared:
    """Build Valhalla's tiles for cars from an .osm.pbf, with its limits on requests raised."""

    def prepare(folder: Path) -> tuple[Path, list[Usage]]:
        file = folder / "valhalla.json"
        config = json.loads(subprocess.check_output([python().with_name("valhalla_build_config")]))
        tiles = config["mjolnir"]
        for unused in ("tile_extract", "traffic_extract", "admin", "timezone", "landmarks"):
            tiles.pop(unused, None)
        tiles |= {"tile_dir": str(folder / "tiles"), "concurrency": 1}
        tiles |= {"include_bicycle": False, "include_pedestrian": False}
        config["logging"] = {"type": ""}
        limits = config["service_limits"]
        limits["auto"] |= {"max_matrix_location_pairs": 10**7, "max_matrix_distance": 10**7}
        limits["trace"] |= {"max_shape": 10**7, "max_distance": 10**8}
        limits["max_timedep_distance_matrix"] = 10**7
        config["meili"]["default"]["breakage_distance"] = 5000
        file.write_text(json.dumps(config, indent=1))
        builder = package_file("valhalla/bin/valhalla_build_tiles")
        return file, [measure([builder, "--config", file, extract])]

    return _cached("valhalla", extract, prepare, fresh=fresh)


def _cached(
    engine: str, extract: Path, prepare: Callable[[Path], tuple[Path, list[Usage]]], *, fresh: bool
) -> Prepared:
    """Prepare an extract once for each content, even if several benchmarks ask at once."""
    digest = hashlib.sha256(extract.read_bytes()).hexdigest()[:12]
    folder = HOME / "data" / f"{extract.name.split('.')[0]}-{digest}" / engine
    folder.parent.mkdir(parents=True, exist_ok=True)
    record = folder / "prepared.json"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if fresh or not record.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            path, steps = prepare(folder)
            cpu_s, peak_mb = zip(*steps, strict=True)
            record.write_text(json.dumps([str(path), sum(cpu_s), max(peak_mb)]))
        return Prepared(*json.loads(record.read_text()))
