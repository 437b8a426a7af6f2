defaults: [reconstruction, _self_]

features: hidden
