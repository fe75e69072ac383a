"""Named set-ups. Change any field with `PRESETS[name].replace(field=value)`."""

from chanest.simulation.config import SimulationConfig

DEFAULT_PRESET = "umi-4x16"
PRESETS: dict[str, SimulationConfig] = {
    "umi-4x16": SimulationConfig(
        scenario="UMi",
        carrier_hz=2.18e9,
        bs_height_m=20,
        bs_element="sector",
        bs_column_spacing_wavelengths=1,
        bs_tilt_deg=10,
    ),
    "uma-pedestrian": SimulationConfig(
        scenario="UMa",
        carrier_hz=3.5e9,
        bs_height_m=25,
        line_of_sight="nlos",
        bs_rows=8,
        bs_columns=8,
        bs_polarization="cross",
        bs_element="sector",
        bandwidth_hz=200e6,
        path_gain="keep",
        count=12_000,
        waypoints_m=((150, -30), (210, -30), (210, 30), (150, 30), (150, -30)),
        speed_mps=1.4,
        spatial_consistency=True,
        paths_per_cluster=4,
        response_antennas=1,
    ),
    "inh-4x4": SimulationConfig(
        scenario="InH",
        bs_height_m=3,
        ut_height_m=1,
        bs_columns=4,
        bs_polarization="cross",
        bs_element="sector",
        bs_tilt_deg=20,
        min_distance_m=1,
        max_distance_m=50,
    ),
    "rma-2x8": SimulationConfig(
        scenario="RMa",
        carrier_hz=0.7e9,
        bs_height_m=35,
        indoor_share=0.5,
        car_share=1,
        bs_rows=2,
        bs_columns=8,
        bs_polarization="cross",
        bs_element="sector",
        bs_tilt_deg=6,
        max_distance_m=1000,
    ),
    "sionna-bench": SimulationConfig(
        scenario="UMi",
        carrier_hz=2.6e9,
        indoor_share=0.8,
        indoor_floors=False,
        bs_columns=4,
        bs_element="sector",
        bs_tilt_deg=10.3,
        min_distance_m=10,
        max_distance_m=105,
        subcarriers=624,
        subcarrier_spacing_hz=15e3,
        symbols=14,
        path_gain="remove",
        count=400,
    ),
}
PRESETS["uma-births"] = PRESETS["uma-pedestrian"].replace(
    count=2400, cluster_lifetime_m=10, response_antennas=0
)

DESCRIPTIONS = {
    "umi-4x16": "Outdoor drops in an urban microcell at 2.18 GHz, seen by 4 × 16 antennas on a 20 m mast.",
    "uma-pedestrian": "A walk round a 60 m block in an NLOS urban macrocell at 3.5 GHz, with SC-I.",
    "inh-4x4": "Drops in an open office at 3.5 GHz, seen by 32 cross-polarised antennas.",
    "rma-2x8": "Houses and cars in a rural cell at 700 MHz, seen by 32 cross-polarised antennas.",
    "sionna-bench": "Slots of 14 symbols × 624 subcarriers at 3 km/h, much as in Sionna Bench's UMi uplink.",
    "uma-births": "The walk in UMa, in steps of 10 cm, with clusters that live for about 10 m.",
}
