"""The vocabulary: the standard columns of each table, and what people call them."""

from geoengine.tables.columns import Role


def _ending(names: str, *endings: str) -> str:
    return " ".join(name + ending for name in names.split() for ending in ("", *endings))


def _nested(names: str) -> str:
    records = ("position", "location", "geo", "coords", "coordinates", "geometry.location")
    return " ".join(f"{record}.{name}" for record in records for name in names.split())


def _hemispheres(names: str, sides: str) -> str:
    endings = ("hemisphere", "hemi", "hem", "direction", "dir", "ref", sides)
    return " ".join(f"{name}_{end} gps_{name}_{end}" for name in names.split() for end in endings)


def _units(*sizes: tuple[str, float]) -> dict[str, float]:
    return {unit: size for units, size in sizes for unit in units.split()}


SPEED_UNITS = _units(
    ("km/h kph kmph", 1),
    ("m/s mps", 3.6),
    ("mph mi/h miles_per_hour", 1.609344),
    ("knots kn kt kts", 1.852),
)
SECONDS = _units(
    ("s sec secs seconds 秒", 1), ("min mins minutes 分钟", 60), ("h hours", 3600), ("ms", 0.001)
)
_DEPTHS = _units(
    ("mm millimetres millimeters 毫米 kg/m2 l/m2", 1),
    ("tenths 0.1mm mm/10 1/10mm tenths_mm tenths_of_mm", 0.1),
    ("cm", 10),
    ("hundredths 0.01in 1/100in hundredths_of_an_inch", 0.254),
    ("m metres meters", 1000),
    ("in inch inches zoll", 25.4),
)
_RATES = {f"{u}/{hour}": mm for u, mm in _DEPTHS.items() for hour in ("h", "hr", "hour", "小时")}
_FLOWS = _units(  # a size over 1 is a rate: so many seconds' worth of vehicles
    ("veh vehicles veh/period 辆", 1),
    ("veh/h veh/hr veh/hour kfz/h fz/h vph per_hour horaire", 3600),
    ("veh/min", 60),
    *((f"veh/{n}min veh/{n}minutes", 60 * n) for n in (5, 10, 15, 30)),
)

_ZONES = ("_utc", "_gmt", "_z", "_zulu", "_local", "_lst", "_s", "_ms")
_TIME = _ending(
    "time timestamp datetime date_and_time gps_time gps_timestamp gps_datetime fix_time "
    "recorded_at unix_time unix_timestamp epoch zeit zeitstempel heure hora aika fecha_y_hora "
    "utc_datetime utc_timestamp "
    "时间 時間 定位时间 gps时间 时间戳 日期时间 观测时间",
    *_ZONES,
)
DATE_PARTS = (
    Role(
        "date",
        "date_utc utc_date gps_date datum fecha 日期",
        "depart_date departure_date pickup_date trip_date travel_date",
    ),
    Role("year", "yyyy jahr 年 年份"),
    Role("month", "monat 月 月份"),
    Role("day", "tag 日"),
    Role("hour", "hh hr stunde 时 小时"),
    Role("minute", "分 分钟", "min"),
    Role("second", "sec 秒"),
    Role(
        "timezone",
        "tz tz_cd tzid tz_name timezone_name zeitzone fuseau_horaire zona_horaria aikavyöhyke 时区 "
        + _ending("utc_offset gmt_offset tz_offset timezone_offset", "_seconds", "_min", "_hours"),
        "zone offset meta.timezone metadata.timezone",
    ),
)
_CLOCK = Role("time", f"{_TIME} utc utc_time local_time", "t ts times uhrzeit clock")
PERIOD_STARTS = _ending("start_time interval_start period_start", "_utc")
PERIOD_ENDS = _ending("end_time interval_end period_end hour_ending", "_utc")
DEPART = Role(
    "depart",
    _ending(
        "depart departure depart_time departure_time start_time started_at pickup_time "
        "pickup_datetime tpep_pickup_datetime lpep_pickup_datetime trip_start_timestamp "
        "depart_at departure_datetime start_datetime pickup_at leave_at abfahrt 出发时间",
        *_ZONES,
    ),
    _TIME,
)

_IN_DEGREES = ("_deg", "_degrees", "_dd", "_wgs84", "_e5", "_e6", "_e7")
POSITION = (
    Role(
        "lon",
        _ending("lon lng long longitude", *_IN_DEGREES)
        + " lons lngs gps_lon gps_lng gps_longitude longitud längengrad 经度 經度",
        "x easting x_coord coord_x point_x gps_x pos_x stop_lon nb_longitude "
        + _nested("lon lng longitude"),
    ),
    Role(
        "lat",
        _ending("lat latitude", *_IN_DEGREES)
        + " lats gps_lat gps_latitude latitud breitengrad 纬度 緯度",
        "y northing y_coord coord_y point_y gps_y pos_y stop_lat nb_latitude "
        + _nested("lat latitude"),
    ),
    Role("geometry", "", "wkt wkt_epsg_4326 geom the_geom polyline"),
    Role("lon_lat", "lng_lat long_lat 经纬度"),
    Role(
        "lat_lon",
        "lat_lng lat_long geo_point_2d geo_point",
        "coordinates coords position gps gps_coordinates koordinaten coordonnées coordenadas",
    ),
    Role("lon_hemisphere", _hemispheres("lon lng long longitude", "ew"), "ew ew_indicator"),
    Role("lat_hemisphere", _hemispheres("lat latitude", "ns"), "ns ns_indicator hemisphere"),
)
_SIDES = {
    "origin": "origin from start o pickup pickup_centroid start_station",
    "destination": "destination dest to end d dropoff dropoff_centroid end_station",
}
_AXES = {"lon": "lon lng long longitude x", "lat": "lat latitude y"}
ENDS = tuple(
    Role(f"{end}_{axis}", " ".join(f"{a}_{b} {b}_{a}" for a in ends.split() for b in axes.split()))
    for end, ends in _SIDES.items()
    for axis, axes in _AXES.items()
)
_END_HEMISPHERES = tuple(
    Role(f"{end.name}_hemisphere", _hemispheres(end.usual, "ew" if "lon" in end.name else "ns"))
    for end in ENDS
)

TRACES = (
    Role(
        "vehicle_id",
        _ending("vehicle veh car taxi cab bus truck", "_id", "_no", "_num", "_number")
        + " plate plate_no plate_number license_plate licence_plate registration"
        " fahrzeug fahrzeug_id véhicule vehículo ajoneuvo"
        " 车牌号 车牌 车牌号码 车辆 车辆id 车辆编号 车号 出租车id",
        "device device_id driver driver_id unit_id user_id agent_id tracker_id imei vid 司机id "
        "vehicle_name asset asset_name kennzeichen placa",
    ),
    Role("trip_id", "trip trip_no journey_id 行程id", "track_id trace_id traj_id order_id 订单id"),
    _CLOCK,
    *DATE_PARTS,
    *POSITION,
    Role("occupied", "is_occupied hired has_passenger 载客 载客状态 是否载客 空重车"),
    Role("speed_kph", "speed velocity gps_speed 速度 车速 瞬时速度", "spd", SPEED_UNITS),
    Role(
        "heading_deg",
        "heading bearing course azimuth 方向角 航向",
        "",
        _units(("deg degrees ° 度", 1)),
    ),
    Role(
        "accuracy_m",
        "accuracy horizontal_accuracy gps_accuracy 精度",
        units=_units(("m meters metres 米", 1), ("ft", 0.3048)),
    ),
    Role("valid", "is_valid gps_valid 定位状态 有效"),
    Role("fix_times", "coord_times timestamps coordinate_properties.times"),
    # This and the last lie beside a list of positions.
    Role("elapsed_s", "time_gap"),
    Role("id"),  # of the vehicle, or of the row
)

_RAIN = (
    "rain rainfall precipitation precip prcp precipitation_amount precip_amount rain_amount "
    "precipitation_sum rain_sum hourly_precipitation niederschlag pluie lluvia chuva "
    "rainfall_amount regen neerslag précipitations precipitación precipitação pioggia sademäärä "
    "降雨量 降水量 雨量 降雨 降水"
)
RAIN = (
    _CLOCK._replace(loose=f"{_CLOCK.loose} valid_time mess_datum {PERIOD_STARTS} {PERIOD_ENDS}"),
    *DATE_PARTS,
    # The intensity comes first, since "Precipitation (mm/h)" is also a name of the depth.
    Role(
        "rain_mm_h",
        "rain_rate rain_intensity rainfall_intensity precipitation_intensity 雨强 降雨强度",
        units=_RATES,
        with_unit=_RAIN,
    ),
    Role("rain_mm", _RAIN, "mm", _DEPTHS, "total_precip total_precipitation"),
    Role(
        "gauge_id",
        "gauge station station_id stations_id site_id sensor_id location_id 站号 站点 区站号",
        "station_name gauge_name observation_station site 站名",
    ),
    *POSITION,
)

PLACES = (
    Role(
        "id",
        "place_id point_id location_id site_id stop_id zone_id origin_id destination_id 编号",
        "name 名称",
    ),
    *POSITION,
    Role("address", "street_address addr adresse 地址", "place location street"),
)
PAIRS = (
    Role("id", "pair_id trip_id"),
    DEPART,
    Role("arrive", _ending("arrive arrival arrive_by arrive_time arrival_time", *_ZONES)),
    *DATE_PARTS,
    *ENDS,
    *_END_HEMISPHERES,
)
SPEEDS = (
    Role("link_id"),
    Role("osm_way_id", "way_id osmid osm_id"),
    Role("u", "from_node"),
    Role("v", "to_node"),
    Role("speed_kph", "speed", units=SPEED_UNITS),
)
TRIPS = (
    Role("trip_id", "trip trip_no 行程id", "id"),
    DEPART._replace(usual=f"{DEPART.usual} start trip_pickup_datetime 上车时间"),
    *DATE_PARTS,
    Role("links", "link_ids edges edge_ids 路段", "path route"),
    Role(
        "duration_s",
        "duration travel_time trip_time trip_duration trip_time_in trip_seconds 行程时间",
        "",
        SECONDS,
    ),
    Role(
        "arrive",
        _ending(
            "arrive arrival arrive_time arrival_time end_time stop_time ended_at dropoff_time "
            "dropoff_datetime tpep_dropoff_datetime lpep_dropoff_datetime trip_dropoff_datetime "
            "trip_end_timestamp 到达时间 下车时间",
            *_ZONES,
        ),
    ),
    *ENDS,
    *_END_HEMISPHERES,
)

SITES = (
    Role(
        "detector_id",
        "detector sensor sensor_id loop loop_id det_id channel_id counter counter_id "
        "identifiant_arc detektor 检测器 检测器编号 检测器id 设备编号 线圈编号",
        "id station station_id vds vds_id site site_id 编号",
    ),
    *POSITION,
    Role("bearing_deg", "bearing heading heading_deg azimuth 方向角", "direction dir 方向"),
    Role("kind", "lane_type detector_type station_type"),
    Role("link_id"),
)
READINGS = (
    SITES[0],
    Role(
        "time",
        f"{_CLOCK.usual} date_et_heure_de_comptage 5_minutes {PERIOD_STARTS}",
        f"{_CLOCK.loose} {PERIOD_ENDS}",
    ),
    *DATE_PARTS,
    Role(
        "flow",
        "volume total_flow total_volume traffic_volume traffic_flow vehicle_count débit intensity "
        "流量 交通量 车流量",
        "count counts vehicles vol q lane_1_flow lane_2_flow",
        _FLOWS,
    ),
    Role(
        "speed_kph",
        "speed avg_speed average_speed mean_speed vitesse geschwindigkeit 速度 车速 平均速度",
        "spd v lane_1_speed lane_2_speed",
        SPEED_UNITS,
    ),
    Role(
        "occupancy",
        "occupancy occ avg_occupancy taux_d'occupation 占有率 时间占有率",
        units=_units(("% percent", 0.01), ("share fraction", 1)),
    ),
    Role("state", "traffic_state etat_trafic 交通状态 状态"),
    Role("pct_observed", "percent_observed observed_pct"),
)
