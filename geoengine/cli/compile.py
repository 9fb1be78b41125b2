"""The ``compile`` command."""


def compile() -> None:
    """Compile every kernel now, as when building an image, so that no later run waits."""
    import numpy as np

    from geoengine.server import polylines
    from geoengine.warm_up import compile_kernels

    compile_kernels(progress=True)
    polylines.encode(polylines.thinned(np.eye(2)), 5)
    print("All kernels are compiled, for this kind of processor.")
