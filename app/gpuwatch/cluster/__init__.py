"""All that imports Ray: the gateway process, and the actors on the nodes."""
