"""GPS points, logged trips and feed rows as paths over the network."""
