"""Plans routes between the marks of an ASCII map."""

import numpy as np

from roadeta.core.settings.routing import RoutingSettings
from roadeta.roads.routing.router import Router
from roadeta.roads.routing.snap import Starts
from tests.ascii_map import ascii_network, positions, spell

ONE_WAY, PRIVATE = {"oneway": "yes"}, {"access": "private"}


class Town:
    def __init__(self, drawing, ways, grid_m=50, restrictions=(), **settings):
        self.network = ascii_network(drawing, ways, grid_m=grid_m, restrictions=restrictions)
        self.at = positions(drawing, grid_m)
        self.router = Router.build(self.network, RoutingSettings(**settings))
        self.planner = self.router.free_flow()

    def plan(self, origin, destination, under_way=False, heading=np.nan):
        starts = Starts(np.array([under_way]), np.array([heading]))
        return self.planner.plan(*np.array([[*self.at[origin], *self.at[destination]]]).T, starts=starts)

    def route(self, origin, destination, **start):
        return spell(self.network, self.plan(origin, destination, **start).paths.segment)

    def distance_m(self, origin, destination):
        return self.plan(origin, destination).paths.total(self.network.length_m)[0]
