"""The vocabulary: the standard columns of each table, and what people call them."""

from geoengine.tables.columns import Role


def _ending(names: str, *endings: str) -> str:
    return " ".join(name + ending for name in names.split() for ending in ("", *endings))


SPEED_UNITS = {
    **dict.fromkeys(("km/h", "kph", "kmph"), 1.0),
    **dict.fromkeys(("m/s", "mps"), 3.6),
    **dict.fromkeys(("mph", "mi/h"), 1.609344),
    **dict.fromkeys(("knots", "kn", "kt", "kts"), 1.852),
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "seconds", "秒"), 1.0),
    **dict.fromkeys(("min", "minutes", "分钟"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
    "ms": 0.001,
}
_DEGREES = dict.fromkeys(("deg", "degrees", "°", "度"), 1.0)
_METRES = {"m": 1.0, "meters": 1.0, "metres": 1.0, "米": 1.0, "ft": 0.3048}
_DEPTHS = {"mm": 1.0, "毫米": 1.0, "cm": 10.0, "in": 25.4, "inch": 25.4, "inches": 25.4}
_RATES = {
    f"{depth}/{hour}": mm for depth, mm in _DEPTHS.items() for hour in ("h", "hr", "hour", "小时")
}

_TIME = _ending(
    "time timestamp datetime date_and_time gps_time gps_timestamp gps_datetime fix_time "
    "recorded_at unix_time unix_timestamp epoch zeit zeitstempel heure hora "
    "时间 時間 定位时间 gps时间 时间戳 日期时间 观测时间",
    *("_utc", "_gmt", "_local", "_s", "_ms"),
)
_DATE_PARTS = (
    Role("date", "date_utc gps_date datum fecha 日期"),
    Role("year", "yyyy jahr 年 年份"),
    Role("month", "monat 月 月份"),
    Role("day", "tag 日"),
    Role("hour", "hh hr stunde 时 小时"),
    Role("minute", "分 分钟", "min"),
    Role("second", "sec 秒"),
)
TIME = (
    Role("time", f"{_TIME} utc utc_time local_time coord_times", "t ts times uhrzeit clock"),
    *_DATE_PARTS,
)

_IN_DEGREES = ("_deg", "_degrees", "_dd", "_wgs84")
POSITION = (
    Role(
        "lon",
        _ending("lon lng long longitude", *_IN_DEGREES)
        + " lons lngs gps_lon gps_lng gps_longitude longitud längengrad 经度 經度",
        "x easting x_coord coord_x point_x gps_x pos_x stop_lon",
    ),
    Role(
        "lat",
        _ending("lat latitude", *_IN_DEGREES)
        + " lats gps_lat gps_latitude latitud breitengrad 纬度 緯度",
        "y northing y_coord coord_y point_y gps_y pos_y stop_lat",
    ),
    Role("geometry", "", "wkt wkt_epsg_4326 geom the_geom polyline"),
)

TRACES = (
    Role(
        "vehicle_id",
        _ending("vehicle veh car taxi cab bus truck", "_id", "_no", "_num", "_number")
        + " plate plate_no plate_number license_plate licence_plate registration"
        " 车牌号 车牌 车牌号码 车辆 车辆id 车辆编号 车号 出租车id",
        "device device_id driver driver_id unit_id user_id agent_id tracker_id imei vid 司机id",
    ),
    Role("trip_id", "trip trip_no journey_id 行程id", "track_id trace_id traj_id order_id 订单id"),
    *TIME,
    *POSITION,
    Role("occupied", "is_occupied hired has_passenger 载客 载客状态 是否载客 空重车"),
    Role("speed_kph", "speed velocity gps_speed 速度 车速 瞬时速度", "spd", SPEED_UNITS),
    Role("heading_deg", "heading bearing course azimuth 方向角 航向", "", _DEGREES),
    Role("accuracy_m", "accuracy horizontal_accuracy gps_accuracy 精度", "", _METRES),
    Role("valid", "is_valid gps_valid 定位状态 有效"),
    Role("elapsed_s", "time_gap"),  # beside a list of positions
    Role("id"),  # of the vehicle, or of the row
)

_RAIN = (
    "rain rainfall precipitation precip prcp precipitation_amount rain_amount precipitation_sum "
    "rain_sum niederschlag pluie lluvia chuva 降雨量 降水量 雨量 降雨 降水"
)
RAIN = (
    *TIME,
    # The intensity comes first, since "Precipitation (mm/h)" is also a name of the depth.
    Role(
        "rain_mm_h",
        "rain_rate rain_intensity rainfall_intensity precipitation_intensity 雨强 降雨强度",
        units=_RATES,
        with_unit=_RAIN,
    ),
    Role("rain_mm", _RAIN, "mm", _DEPTHS),
    Role(
        "gauge_id",
        "gauge station station_id site_id sensor_id 站号 站点 区站号",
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
)

TRIPS = (
    Role("trip_id", "trip trip_no 行程id", "id"),
    Role("depart", "departure depart_time departure_time start_time start 出发时间", _TIME),
    *_DATE_PARTS,
    Role("links", "link_ids edges edge_ids 路段", "path route"),
    Role("duration_s", "duration travel_time trip_time 行程时间", "", _SECONDS),
)
