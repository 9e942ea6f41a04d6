"""The labelling page and its server. The routes are private to the page."""
