"""Tools for bringing a site into service: a simulated BMS, discovery, point lists and drills."""
