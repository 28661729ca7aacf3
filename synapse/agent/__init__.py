"""The loop and its three seams: the inbox, the tool pipeline and finish conditions."""
