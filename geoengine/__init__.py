"""Learn how a city drives from GPS traces and rain, and route on it.

Names are imported when first used, so ``import geoengine`` itself loads no heavy library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
