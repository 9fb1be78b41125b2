"""A study's classes and colours as a QGIS style (QML) with a rule-based renderer."""

import itertools
from xml.etree.ElementTree import Element, SubElement, tostring

import shapely

from geoengine.maps.scales import study_measure
from geoengine.studies.result import Study

_NO_VALUE = "#9aa0a6"
_FAINT = 0.33
_FAR = 1e15  # the open end of the first and the last class
_LINE_MM, _POINT_MM = 0.7, 2.0


def qgis_style(study: Study) -> str | None:
    """Return the style of the first of a study's own columns that it still has, if any."""
    about = study.about
    name = next((name for name in about.colour if name in study), None) if about else None
    if about is None or name is None or study.empty or study[name].dtype.kind not in "iuf":
        return None
    measure, column = study_measure(about, study[name]), f'"{name}"'
    limits = itertools.pairwise([-_FAR, *(measure.breaks or ()), _FAR])
    classes = [
        (f"{column} >= {low:.17g} AND {column} < {high:.17g}", label, colour)
        for (low, high), label, colour in zip(
            limits, measure.class_labels(f" {measure.unit}".rstrip()), measure.colours, strict=True
        )
    ]
    classes = classes[:: -1 if measure.top == "low" else 1]  # the later are drawn on top
    if study[name].isna().any():
        classes.insert(0, (f"{column} IS NULL", measure.missing, _NO_VALUE))
    is_plain = " AND ".join(f'"{each}"' for each in about.caveats if each in study)
    is_points = shapely.get_dimensions(study.geometry.to_numpy()).max() == 0
    side = -1 if about.network.drives_left else 1

    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer", symbollevels="1")
    rules, symbols = SubElement(renderer, "rules", key="all"), SubElement(renderer, "symbols")
    styled = [(f"{test} AND {is_plain or 'TRUE'}", text, ink, 1.0) for test, text, ink in classes]
    if is_plain:
        words = " or ".join(about.caveats.values())
        styled.insert(0, (f"NOT ({is_plain})", words, _NO_VALUE, _FAINT))
    for at, (test, label, colour, opacity) in enumerate(styled):
        SubElement(rules, "rule", key=f"class{at}", symbol=str(at), filter=test, label=label)
        kind, options = "line", {"line_color": colour, "line_width": _LINE_MM, "capstyle": "round"}
        if is_points:
            kind, options = "marker", {"color": colour, "size": _POINT_MM, "outline_style": "no"}
        elif "link_id" in study:  # a road's two directions lie side by side
            options["offset"] = side * _LINE_MM / 2
        symbol = SubElement(symbols, "symbol", name=str(at), type=kind, alpha=str(opacity))
        layer = SubElement(symbol, "layer", {"class": f"Simple{kind.title()}", "pass": str(at)})
        listed = SubElement(layer, "Option", type="Map")
        for option, value in options.items():
            SubElement(listed, "Option", name=option, value=str(value), type="QString")
    return tostring(root, encoding="unicode")
