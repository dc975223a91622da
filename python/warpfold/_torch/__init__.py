"""warpfold's ops as PyTorch operators. Importing `operators` registers them."""
