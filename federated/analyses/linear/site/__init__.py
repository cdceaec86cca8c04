"""A site's half. All that it returns is added up over the sites."""
