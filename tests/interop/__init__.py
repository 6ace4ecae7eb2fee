"""Exchange with Python's containers, other libraries, C++ and Cython."""
