# Kinect v2 gallery against Kinect v1 probes of another session. It needs data.sensor=both.
defaults: [cross_session, _self_]

name: cross_sensor
gallery_sensor: kinect2
probe_sensor: kinect1
