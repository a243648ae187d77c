"""The training loader. Its orders and its reading are in Rust; PyTorch and TensorFlow are imported on demand."""
