"""warpfold's ops inside JAX's transformations."""

import jax
import jax.experimental

# It left `jax.experimental` in JAX 0.8.
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
