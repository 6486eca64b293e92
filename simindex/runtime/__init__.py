"""Infrastructure: flat arrays, JIT compilation, concurrency, resource limits and Dask."""
