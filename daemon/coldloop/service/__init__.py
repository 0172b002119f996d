"""The loop and what surrounds it: clocks, the admin socket, systemd and logs."""
