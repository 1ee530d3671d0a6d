"""Plans routes between the marks of an ASCII map."""

import numpy as np

from roadeta.core.settings.routing import RoutingSettings
from roadeta.roads.routing.router import Router
from tests.ascii_map import ascii_network, positions, spell

ONE_WAY, PRIVATE = {"oneway": "yes"}, {"access": "private"}


class Town:
    def __init__(self, drawing, ways, grid_m=50, restrictions=(), **settings):
        self.network = ascii_network(drawing, ways, grid_m=grid_m, restrictions=restrictions)
        self.at = positions(drawing, grid_m)
        self.router = Router.build(self.network, RoutingSettings(**settings))
        self.planner = self.router.free_flow()

    def plan(self, origin, destination):
        return self.planner.plan(*np.array([[*self.at[origin], *self.at[destination]]]).T)

    def route(self, origin, destination):
        return spell(self.network, self.plan(origin, destination).paths.segment)

    def distance_m(self, origin, destination):
        return self.plan(origin, destination).paths.total(self.network.length_m)[0]
