defaults: [rise, _self_]

modalities: [rgb, depth, ir]
