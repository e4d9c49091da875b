import os

if __name__ == "__main__":
    # Set before NumPy loads, and inherited by the workers: searches run side by side, and thread
    # pools within each would only fight for the cores.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"

    from benchmarks.search.cli import main

    main()
