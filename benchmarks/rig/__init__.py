"""The parts of the scale and soak benchmarks."""
