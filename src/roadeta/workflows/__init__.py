"""One function per command. Only here are stages joined."""
