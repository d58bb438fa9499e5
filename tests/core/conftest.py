from tests.support.paths import vector_path

__all__ = ["vector_path"]
