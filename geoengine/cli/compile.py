"""The ``compile`` command."""


def compile() -> None:
    """Compile every kernel now, as when building an image, so that no later run waits."""
    from geoengine.warm_up import compile_kernels

    compile_kernels(progress=True)
    print("All kernels are compiled, for this kind of processor.")
