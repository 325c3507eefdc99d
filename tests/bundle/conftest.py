import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """The matrices are small, and threads that wait for a busy core take several times as long."""
    with threadpool_limits(1):
        yield
