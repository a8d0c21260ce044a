from tests.buildkit.conftest import compiled_tools, hello, nvcc, project

__all__ = ["compiled_tools", "hello", "nvcc", "project"]
