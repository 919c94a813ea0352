"""The tooling for functions that Numba compiles, and the small ones that many share."""
