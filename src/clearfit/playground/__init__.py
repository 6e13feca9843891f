"""The live playground: a loopback server and its page."""
