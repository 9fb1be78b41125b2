"""Find the sample: a real map of central Helsinki, and simulated traffic on it."""

from pathlib import Path

from geoengine.errors import InputError


def sample_file(name: str) -> Path:
    """Return a file such as ``helsinki.osm.pbf`` or ``gps.parquet``, in a wheel or a checkout."""
    package = Path(__file__).parent
    for folder in (
        package / "bundled",
        package.parent / "networks",
        package.parent / "sample_data",
    ):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{name}: is not a file of the sample")
