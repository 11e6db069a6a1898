"""Writes Measurement Sets and UVH5 from arrays, sharing no code with the readers."""

import numpy as np

LIGHT = 299792458.0
START = 5.0e9  # seconds of the modified Julian date


def pairs_and_times(rows, antennas=10):
    first, second = np.triu_indices(antennas, 1)
    time, pair = np.divmod(np.arange(rows), len(first))
    return first[pair], second[pair], START + 10.0 * time


def write_ms(
    path, metres, windows, fields=(("A", 2.6, 0.5),), field_ids=0, codes=(9, 12), antennas=10
):
    """Every window has a row for each of `metres`.

    A window is its channels' frequencies and a dict of columns on (row, channel, correlation).
    """
    from casacore import tables

    names = {
        name: np.iscomplexobj(a)
        for name, a in windows[0][1].items()
        if a.ndim == 3 and name != "FLAG"
    }
    kinds = {True: ("complex", 0j), False: ("float", 0.0)}
    columns = [
        tables.makearrcoldesc(n, kinds[c][1], 2, valuetype=kinds[c][0]) for n, c in names.items()
    ]
    with tables.default_ms(str(path), tables.maketabdesc(columns)) as main:
        rows, (first, second, time) = len(metres), pairs_and_times(len(metres), antennas)
        for index, (frequency, given) in enumerate(windows):
            main.addrows(rows)
            ones = np.ones((rows, len(codes)), np.float32)
            values = {"UVW": metres, "ANTENNA1": first, "ANTENNA2": second, "TIME": time}
            values |= {"WEIGHT": ones, "SIGMA": ones, "TIME_CENTROID": time}
            values |= {"FLAG": np.zeros((rows, len(frequency), len(codes)), bool)}
            values |= {
                "DATA_DESC_ID": np.full(rows, index),
                "FIELD_ID": np.broadcast_to(field_ids, rows).copy(),
            }
            values |= dict.fromkeys(("INTERVAL", "EXPOSURE"), np.full(rows, 10.0))
            for name, array in (values | given).items():
                main.putcol(name, array, index * rows, rows)

    def fill(name, entries):
        with tables.table(f"{path}/{name}", readonly=False, ack=False) as table:
            table.addrows(len(entries))
            for row, entry in enumerate(entries):
                for column, value in entry.items():
                    table.putcell(column, row, value)

    def spectrum(frequency):
        width = np.full(len(frequency), 1e6)
        widths = dict.fromkeys(("CHAN_WIDTH", "EFFECTIVE_BW", "RESOLUTION"), width)
        return widths | {
            "CHAN_FREQ": np.array(frequency),
            "NUM_CHAN": len(frequency),
            "REF_FREQUENCY": frequency[0],
            "MEAS_FREQ_REF": 5,
        }

    # The windows are listed backwards, so that a reader must go through the description.
    fill("SPECTRAL_WINDOW", [spectrum(frequency) for frequency, _ in windows[::-1]])
    fill("DATA_DESCRIPTION", [{"SPECTRAL_WINDOW_ID": n} for n in range(len(windows))][::-1])
    fill(
        "POLARIZATION",
        [
            {
                "NUM_CORR": len(codes),
                "CORR_TYPE": np.array(codes),
                "CORR_PRODUCT": np.zeros((len(codes), 2), int),
            }
        ],
    )
    directions = "PHASE_DIR", "DELAY_DIR", "REFERENCE_DIR"
    fill(
        "FIELD",
        [{"NAME": name} | dict.fromkeys(directions, np.array([place])) for name, *place in fields],
    )
    fill("OBSERVATION", [{"TELESCOPE_NAME": "Test", "TIME_RANGE": time[[0, -1]]}])
    fill(
        "ANTENNA",
        [
            {"NAME": str(n), "POSITION": np.array([5109e3 + 10 * n, 2006e3, -3238e3])}
            for n in range(antennas)
        ],
    )
    return path


def write_uvh5(path, metres, frequency, data, counts, center, is_old=False):
    """With pyuvdata's signs: `metres` and `data` are given as a Measurement Set has them."""
    import h5py

    first, second, time = pairs_and_times(len(metres))
    stored = {"visdata": data.conj(), "flags": counts == 0, "nsamples": np.maximum(counts, 0.5)}
    with h5py.File(path, "w") as file:
        file.create_group("Data").update(
            {k: v[:, None] if is_old else v for k, v in stored.items()}
        )
        header = file.create_group("Header")
        header.update(uvw_array=-metres, ant_1_array=first, ant_2_array=second, spw_array=[0])
        header.update(time_array=time / 86400 + 2400000.5, integration_time=np.ones(len(time)))
        header.update(polarization_array=[-6, -5], telescope_name=b"Test", channel_width=1.0)
        header["freq_array"] = [frequency] if is_old else frequency
        if is_old:
            header.update(phase_type=b"phased", object_name=b"A")
            header.update(phase_center_ra=center[0], phase_center_dec=center[1])
        else:
            header["phase_center_id_array"] = np.full(len(time), 3)
            entry = header.create_group("phase_center_catalog/3")
            entry.update(cat_name=b"A", cat_type=b"sidereal", cat_lon=center[0], cat_lat=center[1])
    return path
