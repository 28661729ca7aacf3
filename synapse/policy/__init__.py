"""The permission policy: what may be read, written, run and reached. It only decides."""
