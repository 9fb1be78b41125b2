"""A user's folder: a slice of the sample, under the names that the manual uses."""

import shutil

import pandas as pd
import pytest

import geoengine as ge
from geoengine.detectors import forecast, repair, state
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def city(helsinki, tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp("city"), ROOT / "sample_data"
    fixes = pd.read_parquet(sample / "gps.parquet")
    fixes = fixes[fixes["vehicle_id"].isin(fixes["vehicle_id"].unique()[:2])]
    sites = pd.read_csv(sample / "detector_sites.csv").head(6)
    readings = pd.read_parquet(sample / "detector_readings.parquet")
    readings = readings[readings["detector_id"].isin(sites["detector_id"])]
    readings = readings[readings["time"].between("2024-08-22", "2024-08-31")]

    shutil.copytree(ROOT / "networks", folder / "networks")
    (folder / "sample_data").mkdir()
    fixes.to_parquet(folder / "sample_data/gps.parquet")
    readings.to_parquet(folder / "sample_data/detector_readings.parquet")
    sites.to_csv(folder / "sample_data/detector_sites.csv", index=False)
    shutil.copy(sample / "rain.csv", folder / "sample_data")

    shutil.copy(sample / "rain.csv", folder)
    shutil.copy(ROOT / "networks/helsinki.osm.pbf", folder / "city.osm.pbf")
    fixes = fixes.assign(vehicle_id=[f"{7 + n:03}" for n in fixes["vehicle_id"].factorize()[0]])
    places = sites[["detector_id", "lon", "lat"]].rename(columns={"detector_id": "id"})
    ends = [places.add_prefix("origin_"), places[::-1].reset_index().add_prefix("destination_")]
    pairs = pd.concat(ends, axis=1).filter(regex="lon|lat").assign(depart="2024-09-02 08:15")
    delays = pd.DataFrame({"link_id": [1, 1, 2, 2], "hour": [7, 8] * 2, "delay_s": [3, 9, 0, 4]})
    paths = pd.DataFrame({"trip_id": [1], "depart": ["2024-08-30 08:00"], "links": ["[12]"]})
    tables = {"gps": fixes, "sites": sites, "readings": readings, "trips": pairs, "paths": paths}
    tables |= {"origins": places[:2], "destinations": places[2:], "delays": delays}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    ge.studies.grid_zones(helsinki, cell_m=500).to_file(folder / "zones.gpkg")

    helsinki.save(folder / "city.net")
    helsinki.save(folder / "newer.net")
    is_earlier = fixes["time"] < "2024-08-28"
    for name, rows in {"matched": fixes, "week35": fixes[is_earlier]}.items():
        ge.match(helsinki, rows).save(folder / name)
    ge.match(helsinki, fixes[~is_earlier]).save(folder / "week36")
    model = ge.TravelTimeModel.fit(helsinki, folder / "week35")
    model.save(folder / "city.model")
    model.save(folder / "last.model")
    return folder


@pytest.fixture
def folder(city, tmp_path, monkeypatch):
    """Work in a copy of that folder, where detector models train for a few steps only."""
    monkeypatch.chdir(shutil.copytree(city, tmp_path / "city"))
    for module in (forecast, repair, state):
        monkeypatch.setattr(module, "SCHEDULE", module.SCHEDULE._replace(steps=2))
    return tmp_path / "city"
