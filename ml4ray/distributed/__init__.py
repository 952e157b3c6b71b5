"""Running studies on Ray: the session, the actors and the fit task."""
