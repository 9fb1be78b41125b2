"""VROOM as a client, through its own Python package."""

from itertools import permutations

import numpy as np
import pytest
from routingpy.utils import decode_polyline5

from tests.server.town import places


def test_vroom_plans_on_our_table_and_draws_our_route(server, planner):
    vroom = pytest.importorskip("vroom")
    depot, *stops = places((0, 30), (570, 600), (600, 30), (0, 570))
    problem = vroom.Input(servers={"car": f"127.0.0.1:{server.port}"})
    problem.add_vehicle(
        vroom.Vehicle(
            1, start=vroom.LocationCoordinates(depot), end=vroom.LocationCoordinates(depot)
        )
    )
    problem.add_job(
        [vroom.Job(at, location=vroom.LocationCoordinates(s)) for at, s in enumerate(stops)]
    )
    problem.set_geometry()
    (tour,) = problem.solve(exploration_level=1, nb_threads=1).to_dict()["routes"]
    order = [stops[step["id"]] for step in tour["steps"] if step["type"] == "job"]
    routes = [planner.route(depot, depot, via=each) for each in (order, *permutations(stops))]
    assert tour["duration"] == pytest.approx(min(each.duration_s for each in routes), abs=2)
    assert tour["distance"] == pytest.approx(routes[0].distance_m, abs=2)
    assert np.allclose(decode_polyline5(tour["geometry"])[-1], depot, rtol=0, atol=2e-5)
