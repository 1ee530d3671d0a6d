"""Asks a server in OSRM's protocol."""

import numpy as np

AT = "2024-06-07 07:40"  # before the clock, so the live data of then is known


def url(service, places, **options):
    """`places` are longitudes and latitudes, or text."""
    text = places if isinstance(places, str) else ";".join(f"{lon},{lat}" for lon, lat in places)
    return f"/{service}/v1/driving/{text}?" + "&".join(f"{name}={value}" for name, value in options.items())


def ask(client, service, places, **options):
    answer = client.get(url(service, places, **options)).json()
    assert answer["code"] == "Ok", answer
    return answer


def route(client, places, **options):
    return ask(client, "route", places, **{"depart_at": AT} | options)["routes"][0]


def refusal(client, service, places, **options):
    """The code and the message."""
    response = client.get(url(service, places, **options))
    assert response.status_code == 400, response.text
    return response.json()["code"], response.json()["message"]


def ends(query):
    return [(query["origin_lon"], query["origin_lat"]), (query["dest_lon"], query["dest_lat"])]


def origins(queries):
    return queries.select("origin_lon", "origin_lat").to_numpy()


def degrees_apart(one, other):
    return np.abs((one - other + 180) % 360 - 180)
