"""CMA-ES."""

# Here, where the stack is shallow: three imports deeper, CPython maps and frees a block of frames
# thousands of times while SciPy loads, which costs a tenth of the start-up.
import scipy.linalg  # noqa: F401
