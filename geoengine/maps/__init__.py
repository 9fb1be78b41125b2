"""Results as folium maps that open with no network.

`explore` picks the function that turns a result into a `scene.Scene`: plain data that says what
to draw. `page` puts scenes on a map, and the scripts in assets/ draw them in the browser.
"""
