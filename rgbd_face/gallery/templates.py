QUALITY = "view_quality"
