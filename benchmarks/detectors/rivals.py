"""The strongest baselines: LightGBM for forecasts, and LRTC-TNN for repair."""

import numpy as np

from geoengine.detectors.baselines import slot_means
from geoengine.detectors.panel import Clock, rows_of
from geoengine.jit import Floats

_LAGS, _NEIGHBOURS = 8, 4


def lightgbm_forecast(
    values: Floats, clock: Clock, cut: int, steps: int, *, squared: bool
) -> Floats:
    """Forecast the rows from `cut` on, `steps` ahead, with one model for all detectors.

    It reads eight lags, two of each of the four best correlated detectors, the same slot a day and
    a week earlier, the usual value, the time and the detector. The last tenth of the training rows
    stops it early. It is trained for squared error, or as a Poisson count.
    """
    import lightgbm

    def ago(array: Floats, rows: int) -> Floats:
        return rows_of(array, -rows, len(array) - rows)

    usual = slot_means(values, clock, slice(cut), pooled=True)
    similarity = np.corrcoef(np.nan_to_num(values - usual)[:cut].T) - 3 * np.eye(values.shape[1])
    nearest = np.argsort(-similarity)[:, :_NEIGHBOURS]
    columns = [np.arange(values.shape[1]), clock.slot[:, None], clock.day_type[:, None], usual]
    columns += [ago(usual, steps), ago(values, clock.per_day), ago(values, 7 * clock.per_day)]
    columns += [ago(values, steps + lag) for lag in range(_LAGS)]
    columns += [ago(values[:, each], steps + lag) for each in nearest.T for lag in range(2)]
    # With under two weeks the calendar is only memorised, and trees do best on recent changes.
    is_short = squared and cut < 14 * clock.per_day
    last = np.nan_to_num(ago(values, steps), nan=np.nanmean(values[:cut])) * is_short
    if is_short:
        columns = [last, *(each - last for each in columns[7:])]
    table = np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)

    def dataset(rows: slice) -> "lightgbm.Dataset":
        known = ~np.isnan(values[rows])
        return lightgbm.Dataset(table[rows][known], (values - last)[rows][known])

    objective = "l2" if squared else "poisson"
    settings = {"objective": objective, "metric": "l2" if squared else "l1", "num_leaves": 63}
    settings |= {"learning_rate": 0.08, "num_threads": 1, "verbose": -1, "seed": 0}
    model = lightgbm.train(
        settings,
        dataset(slice(int(0.9 * cut))),
        600,
        [dataset(slice(int(0.9 * cut), cut))],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    return last[cut:] + model.predict(table[cut:].reshape(-1, len(columns))).reshape(
        values[cut:].shape
    )


def lrtc_tnn(tensor: Floats, *, truncation: float = 0.1, rho: float = 1e-5) -> Floats:
    """Complete (detector, day, slot) by truncated nuclear norms (Chen, Yang and Sun 2020)."""
    missing = np.isnan(tensor)
    filled = np.where(missing, 0, tensor)
    parts, duals = np.zeros((2, 3, *tensor.shape))
    for _ in range(100):
        rho *= 1.05
        for mode, length in enumerate(tensor.shape):
            moved = np.moveaxis(filled - duals[mode] / rho, mode, 0)
            flat = moved.reshape(length, -1)
            squares, basis = np.linalg.eigh(flat @ flat.T)
            singular = np.sqrt(squares.clip(1e-12))
            kept = (1 - 1 / (3 * rho * singular)).clip(0)
            largest = slice(length - int(np.ceil(truncation * length)), None)
            kept[largest] = kept[largest] > 0
            parts[mode] = np.moveaxis(
                ((basis * kept) @ basis.T @ flat).reshape(moved.shape), 0, mode
            )
        filled[missing] = (parts + duals / rho).mean(0)[missing]
        duals += rho * (parts - filled)
    return parts.mean(0)
