"""What is controlled: each plant gives a Reading and takes a Command."""
